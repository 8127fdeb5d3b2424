"""`kernlaunch profile`."""

import json

import pytest

from harness import PROGRAMS, command, run

PROGRAM = PROGRAMS / "profiled.py"
SLOW_GRID = 20e6  # ns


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
    assert all(kernel["stock_mean"] > 0 for name, kernel in kernels.items() if name != "saxpy")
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


def test_each_launch_is_compared_with_stocks_through_the_same_entry_point(kernels):
    mixed = kernels["mixed"]
    counts = {name: launches for name, (launches, _) in mixed["entry_points"].items()}
    assert counts == {"kernel": 2, "compiled": 10, "launcher": 500}
    # Only the two kernel[grid] calls wait for the slow grid, and no launcher can save that time.
    stock_total = mixed["stock_mean"] * mixed["launches"]
    assert 2 * SLOW_GRID < stock_total < 50 * SLOW_GRID


def test_a_launch_that_stock_does_not_have_is_not_compared(kernels):
    assert (kernels["saxpy"]["launches"], kernels["saxpy"]["stock_mean"]) == (10, None)


def test_the_dry_run_drivers_own_time_is_shown_apart(saved, kernels):
    plain = kernels["plain"]
    assert plain["driver"] == 0
    assert plain["median"] < plain["stand_in"] / plain["launches"]
    [header] = [line for line in saved["text"].splitlines() if "launches  " in line]
    assert "stand-in" in header


@pytest.mark.parametrize("option", ["--json", "--timeline", "--html"])
def test_a_file_of_another_kind_is_never_saved_over(tmp_path, option):
    for contents in ("a,b\n1,2\n", '{"traceEvents": []}', "<!doctype html><title>mine</title>"):
        (tmp_path / "data").write_text(contents)
        result = command("profile", option, tmp_path / "data", "-m", "this")
        assert (result.returncode, (tmp_path / "data").read_text()) == (2, contents)
        assert "left alone" in result.stderr


def test_an_earlier_profile_is_replaced_only_by_a_program_that_ran(saved, tmp_path):
    kinds = ("json", "timeline", "html")
    for kind in kinds:
        (tmp_path / kind).write_text(saved[kind])
    outputs = [f"--{kind}={tmp_path / kind}" for kind in kinds]
    result = command("profile", *outputs, "mistyped.py")
    assert [(tmp_path / kind).read_text() for kind in kinds] == [saved[kind] for kind in kinds]
    assert "nothing was saved" in result.stderr
    assert command("profile", *outputs, "-m", "this").returncode == 0
    assert not any("plain" in (tmp_path / kind).read_text() for kind in kinds)


def test_a_timeline_with_its_metadata_last_is_replaced(saved, tmp_path):
    timeline = json.loads(saved["timeline"])
    (tmp_path / "timeline").write_text(json.dumps(dict(reversed(timeline.items()))))
    assert command("profile", "--timeline", tmp_path / "timeline", "-m", "this").returncode == 0


def test_one_output_does_not_replace_another(tmp_path):
    result = command("profile", "--json", tmp_path / "x", "--html", tmp_path / "x", "-m", "this")
    assert result.returncode == 1
    assert json.loads((tmp_path / "x").read_text())["format"] == "kernlaunch-profile"


@pytest.fixture(scope="module")
def recorded():
    """What programs/recorded.py found, by the name of each of its functions."""
    return run(PROGRAMS / "recorded.py", on=False).value


def test_space_follows_use(recorded):
    assert recorded["many_children"]["launches"] == 20
    assert recorded["many_children"]["bytes"] < 20 * 16_384


def test_a_forked_child_may_leave_the_block(recorded):
    assert recorded["child_leaves_the_block"] == 2


def test_an_enclosing_profile_has_the_inner_ones_launches(recorded):
    assert recorded["nested"] == [2, 4]


def test_long_names_and_many_names_stay_apart(recorded):
    assert recorded["long_names"] == {"a": 1, "b": 2}
    assert recorded["many_names"] == 2100


def test_a_full_folder_shortens_the_timeline_and_keeps_the_totals(recorded):
    found = recorded["room_for_few_events"]
    assert (found["launches"], found["incomplete"]) == (1000, None)
    assert 0 < found["events"] == 1000 - found["dropped"] < 1000


def test_a_profile_that_found_no_room_says_so(recorded):
    assert "This profile is incomplete" in recorded["no_room"]
    assert "File too large" in recorded["no_room"]
    assert "This profile is incomplete" in recorded["no_folder"]


def test_a_failed_save_keeps_the_earlier_file(recorded):
    assert recorded["failed_saves"] == ["earlier"] * 3
