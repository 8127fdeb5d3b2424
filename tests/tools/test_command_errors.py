"""How every command ends when its input or its output fails it."""

import os
import signal
import subprocess
import sys

import pytest

from harness import ROOT, clean_environment, command

SAXPY = ROOT / "examples/saxpy.ptx"


def start(*arguments, unbuffered="", **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "kernlaunch", *map(str, arguments)],
        env={**clean_environment(), "PYTHONUNBUFFERED": unbuffered},
        **{"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [
        (["inspect", SAXPY], ""),
        (["inspect", "--json", SAXPY], "1"),
        (["--help"], ""),
        (["doctor"], "1"),
        (["worker"], ""),
    ],
)
def test_a_closed_pipe_ends_a_command_quietly(closed_pipe, arguments, unbuffered):
    with start(*arguments, unbuffered=unbuffered, stdout=closed_pipe) as process:
        _, errors = process.communicate(b'{"op": "hello", "version": 1}\n')
    assert errors == b""
    assert process.returncode in (0, 128 + signal.SIGPIPE)


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full, start("inspect", SAXPY, stdout=full) as process:
        _, errors = process.communicate()
    assert (process.returncode, errors) == (1, b"kernlaunch inspect: No space left on device\n")


def test_ctrl_c_ends_a_command_quietly(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with start("inspect", fifo) as process, open(fifo, "w"):  # It is now waiting for the image.
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b""
    assert process.returncode == 128 + signal.SIGINT


@pytest.mark.parametrize("name", ["inspect", "compile"])
def test_a_missing_file_is_named(name):
    result = command(name, "absent")
    assert result.stderr == f"kernlaunch {name}: absent: No such file or directory\n"
