"""`kernlaunch profile` and `kernlaunch bench`."""

import json
from xml.etree import ElementTree

import pytest

from harness import TESTS, command

PROGRAM = TESTS / "programs/profiled.py"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    outputs = [f"--{kind}={folder / kind}" for kind in ("json", "timeline", "html")]
    result = command("profile", "--dry-run", "--compare", *outputs, PROGRAM)
    assert result.returncode == 0, result.stderr
    return {"text": result.stderr} | {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def kernels(saved):
    profile = json.loads(saved["json"])
    assert (profile["version"], profile["dry_run"]) == (1, True)
    return {kernel["name"]: kernel for kernel in profile["kernels"]}


def test_cold_calls_stand_apart(kernels):
    plain = kernels["plain"]
    assert (plain["launches"], plain["cold_calls"]) == (999, 5)
    assert sum(count for *_, count in plain["histogram"]) == 999
    assert 0 < plain["median"] <= plain["p99"]
    assert plain["binding"] + plain["driver"] == pytest.approx(plain["total"])


def test_callbacks_are_told_from_the_rest(kernels):
    assert kernels["slow_grid"]["callbacks"] >= 19 * 2e6 * 0.99
    totals = [kernel["total"] for kernel in kernels.values()]
    assert totals == sorted(totals, reverse=True)


def test_causes_are_named(kernels):
    assert list(kernels["plain"]["causes"]) == [
        "recompiled: argument `n`: 1024, divisible by 16, then 1000",
        "recompiled: argument `x`: aligned to 16 bytes, then not aligned",
        "recompiled: argument `C`: 'a', then '<script>\\x1b'",
        "recompiled: option `num_warps`: not given, then 8",
    ]
    assert list(kernels["tuned"]["causes"]) == ["retuned: argument `n`: 32, then 64"]
    assert list(kernels["hooked"]["causes"]) == ["fell back: it has a pre-run hook"]


def test_threads_and_children_are_covered(saved, kernels):
    assert kernels["elsewhere"]["launches"] + kernels["elsewhere"]["cold_calls"] == 300
    calls = [e for e in json.loads(saved["timeline"])["traceEvents"] if e["name"] == "elsewhere"]
    assert len(calls) == 300
    assert (len({e["pid"] for e in calls}), len({e["tid"] for e in calls})) == (2, 3)


def test_stock_is_compared(saved, kernels):
    assert all(kernel["stock_mean"] > 0 for kernel in kernels.values())
    assert "stock total" in saved["text"]


def test_text_stays_text(saved):
    assert "&lt;script&gt;" in saved["html"]
    assert "<script" not in saved["html"]
    assert "\x1b" not in saved["text"]


@pytest.mark.parametrize(("ending", "status"), [("raise", 1), ("interrupt", 143), ("kill", 137)])
def test_it_reports_however_the_program_ends(ending, status):
    result = command("profile", "--dry-run", PROGRAM, ending)
    assert result.returncode == status
    assert (
        next(row for row in result.stderr.splitlines() if row.endswith(" plain")).split()[0]
        == "999"
    )


def test_a_script_is_never_saved_over(tmp_path):
    result = command("profile", "--json", tmp_path / "script.py", "input.txt")
    assert result.returncode == 2
    assert "not a file that a profile can be saved as" in result.stderr


def test_bench_saves_its_figures_and_chart(tmp_path):
    outputs = ["--json", tmp_path / "json", "--chart", tmp_path / "svg"]
    result = command("bench", "--dry-run", "--rounds=2", *outputs, "num_warps", "Two threads")
    assert result.stdout.startswith("Dry-run driver"), result.stderr
    rows = json.loads((tmp_path / "json").read_text())["rows"]
    assert [row["call"] for row in rows] == ["5 arguments and num_warps", "Two threads"]
    assert "Two threads" in ElementTree.parse(tmp_path / "svg").getroot().itertext()
