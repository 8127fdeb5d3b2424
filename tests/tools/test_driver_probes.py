"""The dry-run driver gives the answers that are expected of a real one, and the probes can fail."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import harness
from kernlaunch import dryrun

PROBES = harness.ROOT / "gpu_kit/probes"
EXPECTED = json.loads((PROBES / "expected.json").read_text())["probes"]
ENTRIES = [entry for entries in EXPECTED.values() for entry in entries]
OBSERVED = {(e["machine"]["cuda"], e["machine"]["arch"]) for e in ENTRIES if "machine" in e}


def ask(output, *arguments, program=PROBES, **machine):
    run = harness.run(program, "--json", output, *arguments, on=False, check=False, **machine)
    return run.process, json.loads(output.read_text())


def outcomes(results):
    return {name: row["outcome"] for name, row in results["probes"].items()}


@pytest.mark.parametrize(("cuda", "arch"), sorted({(12080, 90), (13000, 90)} | OBSERVED))
def test_the_dry_run_driver_gives_every_expected_answer(tmp_path, cuda, arch):
    process, results = ask(tmp_path / "out.json", driver_version=cuda, arch=arch, devices=2)
    assert process.returncode == 0, process.stdout + process.stderr
    assert results["probes"].keys() == EXPECTED.keys()
    assert arch < 90 or set(outcomes(results).values()) == {"agrees"}


def test_every_expected_answer_says_where_it_is_from():
    needs = {"cuda.h": "where", "observed": "machine", "assumed": "answer"}
    assert [entry for entry in ENTRIES if needs[entry["basis"]] not in entry] == []


@pytest.mark.parametrize("name", ["kernels.ptx", "printing.ptx"])
def test_the_probes_kernels_assemble(tmp_path, name):
    """The dry-run driver does not assemble PTX, so it would not notice a mistake."""
    import triton

    ptxas = triton.knobs.nvidia.ptxas.path
    subprocess.run([ptxas, "-arch=sm_90", PROBES / name, "-o", tmp_path / "k.cubin"], check=True)


def test_the_probes_go_on_past_one_that_raises_crashes_or_hangs(tmp_path):
    program = shutil.copytree(PROBES, tmp_path / "probes")
    main = program / "__main__.py"
    main.write_text(re.sub(r"(?m)^_PROBE_SECONDS = .*", "_PROBE_SECONDS = 2", main.read_text()))
    with open(program / "probe_launches.py", "a") as source:
        source.write("def raises(gpu): gpu.do('cuMemFree_v2', 1)\n")
        source.write("def crashes(gpu): ctypes.CDLL(None).abort()\n")
        source.write("def hangs(gpu): ctypes.CDLL(None).pause()\n")
    names = ["raises", "crashes", "hangs", "device_limits"]
    process, results = ask(tmp_path / "out.json", *names, program=program)
    assert process.returncode == 1
    assert [row.get("error") for row in results["probes"].values()] == [
        "RuntimeError: cuMemFree_v2 gave INVALID_VALUE",
        "its process ended with status -6",
        "it did not end in time",
        None,
    ]
    assert outcomes(results)["device_limits"] == "agrees"


def test_a_driver_that_does_not_start_is_a_failure(tmp_path):
    faults = [dryrun.Fault("cuInit", 100)]
    process, results = ask(tmp_path / "out.json", faults=faults)
    assert (process.returncode, set(outcomes(results).values())) == (1, {"failed"})
    assert "cuInit gave NO_DEVICE" in process.stdout


def test_nothing_but_skips_is_a_failure(tmp_path):
    process, results = ask(tmp_path / "out.json", "cluster_sizes", arch=80)
    assert (process.returncode, outcomes(results)) == (1, {"cluster_sizes": "skipped"})


def test_a_folded_answer_holds_the_dry_run_driver_to_it(tmp_path):
    expected, output = shutil.copy(PROBES / "expected.json", tmp_path), tmp_path / "out.json"
    _, results = ask(output, "missing_kernel")

    def fold():
        output.write_text(json.dumps({"stages": [{"results": results}]}))  # as in the GPU kit's
        command = [sys.executable, PROBES, "--expected", expected, "--fold", output]
        return subprocess.run(command, capture_output=True, text=True)

    assert "not from a real driver" in fold().stderr
    results["machine"].update(dry_run=False, driver="a test's driver")
    results["probes"]["missing_kernel"]["answer"] = {"status": "INVALID_VALUE"}
    assert "1 were not as expected" in fold().stdout

    process, after = ask(tmp_path / "after.json", "--expected", expected, "missing_kernel")
    assert (process.returncode, outcomes(after)) == (1, {"missing_kernel": "differs"})
    assert after["probes"]["missing_kernel"]["basis"] == "observed"
