import signal
import subprocess
import sys

import pytest

from labelsure import VerdictClassifier, save
from labelsure._cli.main import main
from samples import problem

WRITER = """
import os, sys, time
from labelsure._runtime.atomic import replacing
with replacing(sys.argv[1], "w") as file:
    file.write("new")
    os.kill(os.getpid(), int(sys.argv[2]))
    time.sleep(20)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_nothing_else(tmp_path, number):
    (tmp_path / "model").write_text("old")
    command = [sys.executable, "-c", WRITER, tmp_path / "model", str(int(number))]
    ended = subprocess.run(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert ended.returncode == -number
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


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
