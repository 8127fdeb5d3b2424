"""`kernlaunch doctor`: check each thing that a launch needs, and say how to mend it."""

import argparse
import importlib
import io
import os
import platform
import runpy
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import kernlaunch
from kernlaunch import _children, _settings, dryrun
from kernlaunch._cli import program

_PTX = """
.version 7.0
.target sm_50
.address_size 64
.visible .entry kernlaunch_probe() { ret; }
"""


class Problem(Exception):
    """Something that would make a launch fail. The arguments are the finding and its remedy."""


class Caution(Exception):
    """The same for something that launches can live with."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    program.add_dry_run_options(parser)


def _switch() -> str:
    if not _children.pth_file_runs():
        return "KERNLAUNCH=1 is not read from this folder; use `kernlaunch run` or install()"
    if _settings.is_switched_on():
        return "on"
    return "off; set KERNLAUNCH=1, use `kernlaunch run`, or call kernlaunch.install()"


def _driver() -> str:
    from kernlaunch import _native

    version = _native.driver_version()
    kind = "the dry-run driver, which runs no kernel" if dryrun.is_loaded() else "NVIDIA's"
    return f"{kind}; CUDA {version // 1000}.{version % 1000 // 10}; {_native.driver_path()}"


def _devices() -> str:
    from kernlaunch import _native

    try:
        count = _native.device_count()
    except RuntimeError as error:
        raise Problem(
            error,
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and give a container access to the GPU.",
        ) from None
    return "; ".join(f"cuda:{device} {_native.device_name(device)}" for device in range(count))


def _folder_of(package: str) -> Path | None:
    """A mere folder of that name, as where its source is checked out, does not count."""
    spec = find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def _torch() -> str:
    if not (folder := _folder_of("torch")):
        return "not installed"
    # Once torch has been imported Triton goes through it, which a build without CUDA would spoil.
    version = runpy.run_path(str(folder / "version.py"))
    if not version["cuda"]:
        raise Caution(
            f"{version['__version__']} is not built for CUDA, so a program that imports it cannot "
            "launch Triton kernels",
            "Install a CUDA build of torch.",
        )
    importlib.import_module("torch")
    return f"{version['__version__']}, for CUDA {version['cuda']}"


def _triton() -> str:
    if not _folder_of("triton"):
        raise Caution("not installed, which leaves the Python and C APIs", "pip install triton")
    with redirect_stderr(io.StringIO()):  # The check of the layers says the same, at more length.
        triton = importlib.import_module("triton")
        kernlaunch.install()
    from kernlaunch._triton import layers, pieces, proof

    needs_torch = layers.is_in_place(pieces.SELECTION) and not proof.flags().torch_free
    if needs_torch and "torch" not in sys.modules:
        raise Problem(
            f"{triton.__version__} needs a CUDA build of torch",
            "Install one, or Triton 3.8 or later.",
        )
    return str(triton.__version__)


def _cache(cleanup: ExitStack) -> str:
    knobs = sys.modules["triton"].knobs.cache
    if manager := knobs.manager_class:
        return f"kept by {manager.__name__}"
    folder: str = knobs.dir
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        finding = f"{folder} cannot be written to ({error.strerror})"
        remedy = "To compile, set TRITON_CACHE_DIR to a writable folder."
        if not any(Path(folder).glob("*/*.cubin")):
            raise Problem(f"{finding}, and holds no kernel", remedy) from None
        knobs.dir = cleanup.enter_context(tempfile.TemporaryDirectory())  # for the test kernel
        raise Caution(f"{finding}, so only the kernels that it holds can launch", remedy) from None
    return folder


def _launch() -> str:
    if "triton" not in sys.modules:
        kernlaunch.load(_PTX)["kernlaunch_probe"][1, 1]()
        kernlaunch.synchronize()
        return "loaded and launched a test kernel"
    from kernlaunch._cli import probe

    if sys.modules["triton"].knobs.runtime.interpret:
        raise Caution("TRITON_INTERPRET is set, so kernels run on the CPU", "Unset it to launch.")
    return probe.launch()


def _layers() -> str:
    from kernlaunch._triton import layers, patch, pieces, proof, release

    rows = []
    for layer in pieces.LAYERS:
        if layers.is_in_place(layer):
            state = f"kernlaunch's; the code is as in Triton {proof.release_of(layer)}"
        else:
            unwanted = _settings.flag("launcher_only") and layer in pieces.DISPATCH_LAYERS
            otherwise = "launcher-only mode" if unwanted else "kernlaunch is off"
            state = f"Triton's own: {layers.why_not(layer) or otherwise}"
        rows.append(f"{layer.name + ':':<24}{state}")
    if patch.why_off or any(map(layers.why_not, pieces.LAYERS)):
        off = [f"kernlaunch is off: {patch.why_off}."] if patch.why_off else []
        known = f"Triton {', '.join(release.RELEASES)}"
        raise Caution(*rows, *off, f"`kernlaunch fingerprints` lists what differs from {known}.")
    return "\n".join(rows)


def _routes() -> str:
    from kernlaunch._cli import probe

    return probe.routes()


def _compiler() -> str:
    """The extra is optional, so it is no failure that it is missing."""
    from kernlaunch import _compile

    if mismatch := _compile.mismatch():
        raise Problem(f"{mismatch}.")
    return _compile.describe()


def _examine(name: str, check: Callable[[], str] | None) -> bool:
    """Print the check's finding, and return False if it was a failure or could not be tried."""
    try:
        status, text = ("ok", check()) if check else ("-", "not tried")
    except Exception as error:
        parts = error.args if isinstance(error, Problem | Caution) else [error]
        status, text = "warn" if isinstance(error, Caution) else "FAIL", "\n".join(map(str, parts))
    print(f"{status:<5}{name:<13}{text}".replace("\n", "\n" + " " * 18), flush=True)
    return status in ("ok", "warn")


def main(arguments: argparse.Namespace) -> int:
    program.restart_if_dry_run(arguments)
    print(f"kernlaunch {kernlaunch.__version__} on Python {platform.python_version()}")
    passed: dict[str, bool] = {}

    def examine(name: str, check: Callable[[], str], *needs: str) -> None:
        can_try = all(passed.get(needed, True) for needed in needs)
        passed[name] = _examine(name, check if can_try else None)

    examine("switch", _switch)
    examine("driver", _driver)
    examine("devices", _devices, "driver")
    examine("torch", _torch)
    examine("triton", _triton)
    has_triton = _folder_of("triton") is not None
    with ExitStack() as cleanup:
        if has_triton:
            examine("cache", partial(_cache, cleanup), "triton")
        examine("launch", _launch, "devices", "torch", "cache")
    if has_triton:
        examine("layers", _layers, "triton")  # After the launch, at which one may step back.
        examine("fast routes", _routes, "launch")
    examine("nvrtc", _compiler)
    return 0 if all(passed.values()) else 1
