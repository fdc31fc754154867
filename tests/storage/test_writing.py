import errno
import os
import signal
import stat
import struct
import subprocess
import sys
import threading

import pytest

from labelsure import VerdictClassifier, save
from labelsure._cli.main import main
from labelsure._runtime.atomic import locked, replacing
from samples import problem

WRITER = """
import os, sys, time
from labelsure._runtime.atomic import replacing
with replacing(sys.argv[1], "w") as file:
    file.write("new")
    file.flush()
    os.kill(os.getpid(), int(sys.argv[2]))
    time.sleep(20)
"""
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="Only the superuser gives files away.")


def write(path, text):
    with replacing(path, "w") as file:
        file.write(text)


def access(path):
    found = path.stat()
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model").write_text("old")
    return tmp_path / "model"


def test_a_killed_writer_leaves_the_old_file_and_a_private_draft(old):
    ended = subprocess.run([sys.executable, "-c", WRITER, old, str(int(signal.SIGKILL))])
    assert ended.returncode == -signal.SIGKILL
    assert old.read_text() == "old"
    (draft,) = set(old.parent.iterdir()) - {old}
    assert draft.match(".labelsure-*.part")
    assert access(draft)[2] & 0o077 == 0


@pytest.mark.parametrize("umask", [0o002, 0o022, 0o077])
def test_a_new_file_has_the_usual_mode(tmp_path, request, umask):
    before = os.umask(umask)
    request.addfinalizer(lambda: os.umask(before))
    write(tmp_path / "model", "new")
    assert access(tmp_path / "model")[2] == 0o666 & ~umask


def test_a_write_keeps_permissions_and_a_failed_one_changes_nothing(old):
    old.chmod(0o640)
    os.utime(old, (0, 0))
    write(old, "new")
    assert access(old)[2] == 0o640
    assert old.stat().st_mtime > 0
    with pytest.raises(TypeError):
        write(old, b"no text")
    assert [file.read_text() for file in old.parent.iterdir()] == ["new"]


@AS_ROOT
def test_a_save_keeps_the_owner_and_group(old):
    os.chown(old, 1234, 5678)
    old.chmod(0o640)
    _, Y, P = problem(40)
    save(VerdictClassifier("precomputed").fit(P, Y), old)
    assert access(old) == (1234, 5678, 0o640)


@AS_ROOT
@pytest.mark.parametrize("is_member", [True, False])
@pytest.mark.parametrize(("mode", "narrowed"), [(0o660, 0o600), (0o664, 0o644), (0o606, 0o600)])
def test_a_user_who_cannot_keep_them_never_widens_access(
    old, monkeypatch, is_member, mode, narrowed
):
    def as_a_plain_user(path, owner, group, chown=os.chown):
        if owner != -1 or not is_member:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        chown(path, owner, group)

    os.chown(old, 1234, 5678)
    old.chmod(mode)
    monkeypatch.setattr(os, "chown", as_a_plain_user)
    write(old, "new")
    assert access(old) == ((0, 5678, mode) if is_member else (0, os.getegid(), narrowed))


def test_a_write_keeps_an_access_control_list(old):
    # The owner and user 1234 may write. The group may not read, though the mode suggests it.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(old, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("This disk has no access control lists.")
    write(old, "new")
    assert os.getxattr(old, "system.posix_acl_access") == acl


def test_the_file_is_synced_before_the_replacement_and_the_folder_after(old, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, old.read_text()))
    )
    write(old, "new")
    assert synced == [(old.stat().st_ino, "old"), (old.parent.stat().st_ino, "new")]


def test_a_link_and_a_pipe_are_written_through(old):
    (link := old.with_name("link")).symlink_to(old)
    write(link, "new")
    assert link.is_symlink()
    assert old.read_text() == "new"
    os.mkfifo(pipe := old.with_name("pipe"))
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe, "piped")
        assert reader.read() == "piped"


def test_runs_on_one_file_take_turns_under_any_of_its_names(old):
    def append():
        with locked(link):
            write(link, link.read_text() + " second")

    (link := old.with_name("link")).symlink_to(old)
    with locked(old):
        (second := threading.Thread(target=append)).start()
        second.join(0.2)
        write(old, "first")
    second.join()
    assert old.read_text() == "first second"


@pytest.mark.parametrize(("shut", "what"), [("out", "its folder"), ("out/model", "it")])
def test_a_read_only_output_is_refused_before_the_work(tmp_path, monkeypatch, capsys, shut, what):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model").write_text("old")
    (tmp_path / shut).chmod(0o555)
    _, Y, P = problem(40)
    message = f"Cannot write out/model: {what} is read-only"
    with pytest.raises(PermissionError, match=message):
        save(VerdictClassifier("precomputed").fit(P, Y), "out/model")
    assert main(["fit", "not even read.csv", "-o", "out/model"]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "out/model").read_text() == "old"
