"""`kernlaunch run` and `kernlaunch doctor`."""

import json
from pathlib import Path

import pytest

from harness import command
from kernlaunch import dryrun


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
@pytest.mark.parametrize("as_module", [False, True])
def test_run_passes_arguments_and_exit_status(tmp_path, dry, as_module):
    (tmp_path / "echo.py").write_text("import sys; print(__name__, sys.argv[1:]); sys.exit(7)")
    program = ["-m", "echo"] if as_module else [tmp_path / "echo.py"]
    arguments = ["--trace", "a b", "-m", "--", "$HOME"]
    result = command("run", *dry, *program, *arguments, PYTHONPATH=str(tmp_path))
    assert result.stdout == f"__main__ {arguments}\n"
    assert result.returncode == 7


def test_dry_run_reports_and_saves_what_was_launched(tmp_path):
    trace = tmp_path / "trace.jsonl"
    result = command("run", "--dry-run", "--trace", trace, "-m", "scenarios", "plain_kernel")
    assert "no kernel was run" in result.stderr
    assert result.stderr.split("kernel\n")[1].split()[:9] == [
        "3",
        "8",
        "x",
        "1",
        "x",
        "1",
        "128",
        "0",
        "add",
    ]
    assert json.loads(trace.read_text().splitlines()[0])["version"] == 1
    launch = [event for event in dryrun.read_trace(trace) if event["event"] == "launch"][-1]
    assert launch["params"][3:] == [(1000).to_bytes(4, "little").hex(), "00" * 8, "00" * 8]


def test_dry_run_can_fail_a_call():
    options = ["--dry-run", "--fail", "cuLaunchKernelEx=700@2"]
    result = command("run", *options, "-m", "scenarios", "plain_kernel")
    assert result.returncode == 1
    assert "Triton Error [CUDA]: an illegal memory access" in result.stderr
    assert "the process must restart" in result.stderr
    assert "Launches: 2 of compiled kernels" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a script"),
        (["--trace", "t", "x.py"], "--trace needs --dry-run"),
        (["--dry-run", "--devices", "0", "x.py"], "1 to 16 devices"),
        (["--dry-run", "--fail", "cuLunch=1", "x.py"], "'cuLunch' is not"),
        (["--dry-run", "--fail", "cuInit", "x.py"], "FUNCTION=CODE"),
        (["--dry-run", "--trace", "/no/such/folder/t", "x.py"], "/no/such/folder/t"),
    ],
)
def test_bad_options_are_explained(arguments, message):
    result = command("run", *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_trace_never_overwrites_another_file(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("print(1)\n")
    assert "left alone" in command("run", "--dry-run", "--trace", script, "input.txt").stderr
    assert script.read_text() == "print(1)\n"


def test_trace_reads_the_same_after_an_editor_has_saved_it(tmp_path):
    trace = tmp_path / "trace"
    lines = ['{"format": "kernlaunch-trace", "version": 1}', '{"event": "load"}', "", ""]
    trace.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert list(dryrun.read_trace(trace)) == [{"event": "load"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[]", "not a kernlaunch trace"),
        ('{"format": "kernlaunch-trace", "version": 99}', "version 99"),
        ('{"format": "kernlaunch-trace", "version": 1}\n{"event', "line 2"),
    ],
)
def test_unreadable_trace_is_explained(tmp_path, text, message):
    (tmp_path / "trace").write_text(text)
    with pytest.raises(ValueError, match=message):
        list(dryrun.read_trace(tmp_path / "trace"))


def dry_doctor(*options, **env):
    return command("run", "--dry-run", *options, "-m", "kernlaunch", "doctor", **env)


def test_doctor_passes_where_a_launch_works():
    result = dry_doctor("--devices", "2")
    assert result.returncode == 0
    for finding in [
        "dry-run driver",
        "cuda:1",
        "dispatch: native",
        "tensors: native",
        "launched a test kernel",
    ]:
        assert finding in result.stdout


def test_doctor_fails_with_no_driver():
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a driver")
    result = command("doctor")
    assert result.returncode == 1
    assert "Install the driver" in result.stdout


def test_doctor_fails_with_an_unwritable_cache():
    result = dry_doctor(TRITON_CACHE_DIR="/proc/cache")
    assert result.returncode == 1
    assert "set TRITON_CACHE_DIR" in result.stdout


def test_doctor_fails_when_the_launch_does():
    result = dry_doctor("--fail", "cuModuleLoadData=209")
    assert result.returncode == 1
    assert "FAIL launch" in result.stdout
