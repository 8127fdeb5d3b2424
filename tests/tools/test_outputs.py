"""Saving a result never loses the file that is there."""

import os
import stat

import pytest

from full_disk import files_limited_to
from kernlaunch import _outputs


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    (path := tmp_path / "result").write_text("old")
    with files_limited_to(100), pytest.raises(OSError, match="too large") as caught:
        _outputs.save(path, "new" * 100)
    assert caught.value.filename == str(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_result_can_be_abandoned(tmp_path):
    (path := tmp_path / "result").write_text("old")
    with _outputs.aside(path) as temporary:
        os.unlink(temporary)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_links_and_permissions_are_kept(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o660)
    (link := tmp_path / "link").symlink_to(target)
    _outputs.save(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o660)


def test_streams_are_written_to(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        _outputs.check(fifo, "a result", b"^result")
        _outputs.save(fifo, "result")
        assert reader.read() == "result"
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"before ")
        _outputs.check(f"/dev/fd/{log.fileno()}", "a result", b"^result")
        _outputs.save(f"/dev/fd/{log.fileno()}", "result")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before result after"


def test_only_our_own_kind_of_file_may_be_replaced(tmp_path):
    path = tmp_path / "file"
    for contents in (b"", b"result", b"\xef\xbb\xbfresult"):
        _outputs.check(path, "a result", b"^result")
        path.write_bytes(contents)
    _outputs.check(path, "a result", b"^result")
    path.write_text("data")
    for refused, message in [
        (path, "is not a result, so it was left alone"),
        (tmp_path, "Is a directory"),
        (tmp_path / "absent/file", "No such file.*absent/file"),
    ]:
        with pytest.raises(OSError, match=message):
            _outputs.check(refused, "a result", b"^result")
    assert list(tmp_path.iterdir()) == [path]
