"""`kernlaunch doctor`: check each thing that a launch needs, and say how to mend it."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import kernlaunch
from kernlaunch import _children, dryrun


class Problem(Exception):
    """Something that would make a launch fail. The arguments are the finding and its remedy."""


def register(commands: Any) -> None:
    parser = commands.add_parser("doctor", help="check that kernels can be launched here")
    parser.set_defaults(main=main)


def _switch() -> str:
    if not _children.pth_file_runs():
        return "KERNLAUNCH=1 is not read from this folder; use `kernlaunch run` or install()"
    if os.environ.get("KERNLAUNCH", "").lower() in ("1", "true", "yes", "on"):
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


def _torch() -> str:
    if not find_spec("torch"):
        return "not installed"
    torch = importlib.import_module("torch")
    if not torch.version.cuda:
        raise Problem(
            f"{torch.__version__} is not built for CUDA", "Install a CUDA build of torch."
        )
    return f"{torch.__version__}, for CUDA {torch.version.cuda}"


def _triton() -> str:
    from kernlaunch._triton import proof

    remedy = "Install a known release: pip install 'triton>=3.6,<3.10'"
    if not find_spec("triton"):
        raise Problem("not installed", remedy)
    triton = importlib.import_module("triton")
    if not proof.flags().torch_free and not find_spec("torch"):
        raise Problem(f"{triton.__version__} needs torch", "Install torch, or Triton 3.8 or later.")
    return str(triton.__version__)


def _cache() -> str:
    folder: str = sys.modules["triton"].knobs.cache.dir
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Problem(
            error, "Triton's compiler needs a cache: set TRITON_CACHE_DIR to a writable folder."
        ) from None
    return folder


def _launch() -> str:
    kernlaunch.install()
    from kernlaunch._cli import probe

    return probe.launch()


def _routes() -> str:
    from kernlaunch._cli import probe

    return probe.routes()


def _compiler() -> str:
    """The extra is optional, so its state is never a failure."""
    from kernlaunch import _compile

    return _compile.describe()


# Each check, and the ones that have to pass before it can be tried.
_CHECKS: list[tuple[str, Callable[[], str], set[str]]] = [
    ("switch", _switch, set()),
    ("driver", _driver, set()),
    ("devices", _devices, {"driver"}),
    ("torch", _torch, set()),
    ("triton", _triton, set()),
    ("cache", _cache, {"triton"}),
    ("launch", _launch, {"devices", "torch", "cache"}),
    ("fast routes", _routes, {"launch"}),
    ("nvrtc", _compiler, set()),
]


def main(_: argparse.Namespace) -> int:
    print(f"kernlaunch {kernlaunch.__version__} on Python {platform.python_version()}")
    passed: set[str] = set()
    for name, check, needs in _CHECKS:
        if not needs <= passed:
            status, text = "-", "not tried"
        else:
            try:
                status, text = "ok", check()
                passed.add(name)
            except Exception as error:
                parts = error.args if isinstance(error, Problem) else [error]
                status, text = "FAIL", "\n".join(map(str, parts))
        print(f"{status:<5}{name:<13}{text}".replace("\n", "\n" + " " * 18))
    return 0 if len(passed) == len(_CHECKS) else 1
