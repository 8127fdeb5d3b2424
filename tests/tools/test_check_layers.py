"""Each rule of scripts/check-layers can fail."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check-layers"
NATIVE = "bindings/native/"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="needs the source tree")


def faults(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    result = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
    assert result.returncode == (1 if result.stderr else 0)
    return result.stderr.splitlines()


def including(source, header):
    return {f"{source}/a.cpp": f'#include "{header}/a.h"'}


def test_includes_point_one_way(tmp_path):
    folders = ["cpython", "telemetry", "torch", "convert", "standalone", "triton"]
    folders += ["triton/launch", "triton/jit", "triton/wrappers", "triton/patch"]
    order = ["signature", "launcher", *(NATIVE + folder for folder in folders)]
    for low, high in pairwise(order):
        found = faults(
            tmp_path / low.replace("/", "-"), including(low, high) | including(high, low)
        )
        assert found == [f"{low}/a.cpp:1: may not include {high}/a.h"]


def test_dry_run_driver_shares_no_code(tmp_path):
    files = including("dryrun", "signature") | including("launcher", "dryrun")
    assert faults(tmp_path, files) == [
        "launcher/a.cpp:1: may not include dryrun/a.h",
        "dryrun/a.cpp:1: may not include signature/a.h",
    ]


def test_relative_include_is_followed(tmp_path):
    files = {"launcher/a.h": "", **including("signature", "../launcher")}
    assert faults(tmp_path, files) == ["signature/a.cpp:1: may not include launcher/a.h"]


@pytest.mark.parametrize("name", ["_PyLong_X", "PyUnstable_X", "PY_VERSION_HEX", "Py_GIL_DISABLED"])
def test_internals_stay_in_their_folders(name, tmp_path):
    files = {f"{NATIVE}{folder}/a.h": name for folder in ("cpython", "torch", "triton")}
    assert faults(tmp_path, files) == [
        f"{NATIVE}triton/a.h:1: {name} belongs in cpython/ or torch/"
    ]


@pytest.mark.parametrize(
    "modules",
    [
        {"a": "import kernlaunch.b", "b": "def f():\n    from kernlaunch import a"},
        {"a": "from .b import x", "b": "if TYPE_CHECKING:\n    from kernlaunch.a import y"},
        {"a": "from kernlaunch.b import c", "b/__init__": "import kernlaunch.a", "b/c": ""},
    ],
    ids=["in a function", "for type checking", "through a package"],
)
def test_import_cycle_is_found(modules, tmp_path):
    [fault] = faults(tmp_path, {f"bindings/kernlaunch/{k}.py": v for k, v in modules.items()})
    assert fault.startswith("import cycle: ")
    assert {"kernlaunch.a", "kernlaunch.b"} <= set(fault.split())
