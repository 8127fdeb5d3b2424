"""`kernlaunch bench`. The GPU kit's rehearsal runs all of its cases."""

import json
import subprocess
import sys
from itertools import cycle
from xml.etree import ElementTree

import pytest

from harness import PROGRAMS, clean_environment, command
from kernlaunch._bench import output, runner
from marks import needs_low_addresses


@needs_low_addresses
def test_bench_saves_its_figures_and_chart(tmp_path):
    outputs = ["--json", tmp_path / "json", "--chart", tmp_path / "svg"]
    result = command("bench", "--dry-run", "--rounds=2", *outputs, "views", "Two threads")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Dry-run driver")
    results = json.loads((tmp_path / "json").read_text())
    calls = [row["call"] for row in results["rows"]]
    assert calls == ["Two threads", "3 views", "3 views, at low addresses"]
    assert results["complete"]
    assert results["driver"]["launch"] > 0
    assert "Two threads" in ElementTree.parse(tmp_path / "svg").getroot().itertext()


@pytest.mark.parametrize("option", ["--json", "--chart"])
def test_bench_leaves_another_file_alone(option, tmp_path):
    (tmp_path / "data.csv").write_text("1,2\n")
    result = command("bench", "--dry-run", "--rounds=2", option, tmp_path / "data.csv", "4 tensors")
    assert "left alone" in result.stderr
    assert (result.returncode, (tmp_path / "data.csv").read_text()) == (1, "1,2\n")


def test_bench_goes_past_failures_prints_as_it_goes_and_saves_when_stopped(tmp_path):
    program = [sys.executable, PROGRAMS / "awkward_cases.py", "bench", "--dry-run"]
    with subprocess.Popen(
        [*program, "--rounds=2", "--json", tmp_path / "json"],
        env=clean_environment(),
        stdout=subprocess.PIPE,
        text=True,
    ) as bench:
        assert any(line.startswith("| stream in a tuple") for line in bench.stdout)
        bench.terminate()  # It is now in the case that hangs.
    results = json.loads((tmp_path / "json").read_text())
    assert not results["complete"]
    assert [row["call"] for row in results["rows"]] == ["stream in a tuple"]
    assert results["errors"] == {
        "launches nothing": "RuntimeError: 0 of 1 launches reached the driver",
        "crashes": "its process ended with status 9",
        "left to stock": "RuntimeError: kernlaunch made 0 of the 2000 launches",
    }


def test_worker_that_hangs_is_given_up(tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nread _; echo '{\"value\": 1}'; exec sleep 600\n")
    python.chmod(0o755)
    with runner.Worker(clean_environment(), python=python, limit=0.1) as worker:
        for _ in range(2):
            assert worker.ask("describe") == 1
            with pytest.raises(runner.BenchError, match=r"no answer in 0\.1 s"):
                worker.ask("time_case", "any")


class Canned:
    """Answers as a worker on a real driver might: the bare launch is no faster than ours."""

    def __init__(self, total):
        self._total, self._floors = total, cycle([1.4e-6, 1.7e-6, 1.6e-6])

    def ask(self, function, *_):
        if function == "time_floor":
            return next(self._floors)
        return {"total": self._total, "callbacks": 0}


def test_figures_from_a_gpu_are_totals_whatever_the_floor():
    row = runner.compare((Canned(6e-6), "a"), (Canned(1.5e-6), "a"), 3, dry_run=False)
    assert row["ratio"] == pytest.approx([4, 4, 4])
    about = {"dry_run": False, "device": "X", "cpu": "", "software": ""}
    results = {**about, "rows": [{"call": "a", **row}]}
    cells = [cell.strip() for cell in output.as_text(results).splitlines()[-1].split("|")[1:-1]]
    assert cells == ["a", "6000", "1500", "4500", "4.0x (4.0-4.0)", "1600"]
    assert "4.0x" in ElementTree.fromstring(output.as_chart(results)).itertext()


def test_bench_times_kernlaunch_alone_where_stock_has_no_compiler(tmp_path):
    outputs = ["--json", tmp_path / "json", "--chart", tmp_path / "svg"]
    result = command("bench", "--dry-run", "--rounds=2", *outputs, "4 tensors", CC="/absent")
    assert result.returncode == 0, result.stderr
    assert "timed alone, since stock Triton cannot launch" in result.stdout
    [row] = json.loads((tmp_path / "json").read_text())["rows"]
    assert row["ours"]["total"] > 0
    assert "ratio" not in row
