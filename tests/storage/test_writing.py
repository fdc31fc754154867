import errno
import os
import signal
import subprocess
import sys
import time

import pytest

from labelsure import VerdictClassifier, save
from labelsure._cli.main import main
from labelsure._runtime.atomic import replacing
from samples import problem

WRITER = """
import os, sys, time
from labelsure._runtime.atomic import replacing
if "named" in sys.argv:
    vars(os).pop("O_TMPFILE", None)
with replacing(sys.argv[1], "w") as file:
    file.write("new")
    file.flush()
    os.kill(os.getpid(), int(sys.argv[2]))
    time.sleep(20)
"""


def kill_a_writer(path, number, *options):
    command = [sys.executable, "-c", WRITER, path, str(int(number)), *options]
    ended = subprocess.run(command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert ended.returncode == -number


def write(path, text):
    with replacing(path, "w") as file:
        file.write(text)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has unnamed files.")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_the_old_file_and_nothing_else(tmp_path, number):
    (tmp_path / "model").write_text("old")
    kill_a_writer(tmp_path / "model", number)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_later_write_removes_a_named_draft_once_it_is_a_day_old(tmp_path):
    kill_a_writer(tmp_path / "model", signal.SIGKILL, "named")
    (draft,) = tmp_path.iterdir()
    others = {tmp_path / ".labelsure-notes.part", tmp_path / f".{'a' * 32}.part"}
    for hours, left in (23, {draft}), (25, set()):
        for file in draft, *others:
            file.touch()
            os.utime(file, (time.time() - hours * 3600,) * 2)
        write(tmp_path / "report", "text")
        assert set(tmp_path.iterdir()) == {tmp_path / "report"} | others | left


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_write_keeps_permissions_and_a_failed_one_changes_nothing(
    tmp_path, monkeypatch, has_unnamed_files
):
    def unsupported(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    path, plain = tmp_path / "model", tmp_path / "plain"
    plain.write_text("plain")
    if not has_unnamed_files:
        monkeypatch.setattr(os, "open", unsupported)
    write(path, "first")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    write(path, "second")
    assert path.stat().st_mode & 0o777 == 0o640
    with pytest.raises(TypeError):
        write(path, b"no text")
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["plain", "second"]


@pytest.mark.parametrize(("locked", "what"), [("out", "its folder"), ("out/model", "it")])
def test_a_read_only_output_is_refused_before_the_work(tmp_path, monkeypatch, capsys, locked, what):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model").write_text("old")
    (tmp_path / locked).chmod(0o555)
    _, Y, P = problem(40)
    message = f"Cannot write out/model: {what} is read-only"
    with pytest.raises(PermissionError, match=message):
        save(VerdictClassifier("precomputed").fit(P, Y), "out/model")
    assert main(["fit", "not even read.csv", "-o", "out/model"]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "out/model").read_text() == "old"
