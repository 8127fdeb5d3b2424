"""Stands in for kernlaunch.pth where .pth files do not run, then runs the module that it hides."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec


def _run(spec: ModuleSpec | None) -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    if os.environ.get("KERNLAUNCH", "") not in ("", "0"):
        if "kernlaunch" not in sys.modules:
            _run(PathFinder.find_spec("kernlaunch", [os.path.dirname(os.path.dirname(here))]))
        sys.modules["kernlaunch"]._switch.install_if_switched_on()
    # Only later folders, so that two copies of this file cannot run each other for ever.
    later = sys.path[[os.path.abspath(folder) for folder in sys.path].index(here) :]
    _run(PathFinder.find_spec("sitecustomize", [f for f in later if os.path.abspath(f) != here]))


_start()
