"""Saving a result without ever losing the file that is there: write aside, then rename."""

import errno
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_HEAD_BYTES = 4096


def _descriptor(path: FilePath) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout stands for."""
    name = os.path.abspath(path)
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(match[1]) if match else _STANDARD_STREAMS.get(name)


def is_stream(path: FilePath) -> bool:
    """Pipes and devices are written to. So is /dev/stdout, even where it leads to a file."""
    if _descriptor(path) is not None:
        return True
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def _error(number: int, path: FilePath) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """The user has never heard of the temporary file, and a failed write names no file at all."""
    try:
        yield
    except OSError as error:
        raise _error(error.errno or errno.EIO, path) from None


def _create_beside(path: FilePath) -> str:
    target = os.path.realpath(path)  # A symbolic link stays, and what it leads to is replaced.
    if os.path.isdir(target) or os.fspath(path).endswith("/"):
        raise _error(errno.EISDIR, path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise _error(errno.EACCES, path)  # A rename would not ask.
    temporary = os.path.join(os.path.dirname(target), f".kernlaunch-{secrets.token_hex(8)}")
    mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else 0o666
    with _naming(path):
        os.close(os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode))
    return temporary


def _put_in_place(temporary: str, path: FilePath) -> None:
    with open(temporary, "rb") as contents:
        if is_stream(path):
            descriptor = _descriptor(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                shutil.copyfileobj(contents, stream)
            return
        os.fsync(contents.fileno())  # Some file systems report a full disk only now.
    target = os.path.realpath(path)
    with suppress(FileNotFoundError, PermissionError):
        old = os.stat(target)
        os.chmod(temporary, stat.S_IMODE(old.st_mode))
        os.chown(temporary, old.st_uid, old.st_gid)
    os.replace(temporary, target)


def check(path: FilePath, kind: str, start: bytes) -> None:
    """Raise OSError unless `path` can be saved as. Call it before the work that makes the result.

    Args:
        path: It may be new, empty, a pipe or a device, or an earlier result of the same kind.
        kind: What is to be saved, as in "a profile".
        start: A regular expression that is found in the first 4 KB of such a file.
    """
    if is_stream(path):
        return
    os.unlink(_create_beside(path))
    with suppress(FileNotFoundError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
        if head and not re.search(start, head):
            raise FileExistsError(
                f"{os.fspath(path)} exists and is not {kind}, so it was left alone"
            )


@contextmanager
def aside(path: FilePath) -> Iterator[str]:
    """Yield the name of an empty file, which replaces `path` when the block ends.

    If the block raises, or deletes that file, `path` stays as it was.
    """
    if is_stream(path):
        descriptor, temporary = tempfile.mkstemp(prefix="kernlaunch-")
        os.close(descriptor)
    else:
        temporary = _create_beside(path)
    try:
        yield temporary
        if os.path.exists(temporary):
            with _naming(path):
                _put_in_place(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def save(path: FilePath, contents: str | bytes) -> None:
    """Replace `path` with all of `contents`, or raise OSError and leave it as it was."""
    with aside(path) as temporary, _naming(path), open(temporary, "wb") as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
