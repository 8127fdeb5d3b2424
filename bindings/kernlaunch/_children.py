"""Passing the switch on to child interpreters."""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")


def pth_file_runs() -> bool:
    """Return whether KERNLAUNCH=1 is enough. It is not in a `pip install --target` folder."""
    folders = [*site.getsitepackages(), site.USER_SITE if site.ENABLE_USER_SITE else None]
    return any(f and os.path.exists(os.path.join(f, "kernlaunch.pth")) for f in folders)


def _other_folders(environment: MutableMapping[str, str]) -> list[str]:
    path = environment.get("PYTHONPATH")
    return [f for f in path.split(os.pathsep) if f != _STARTUP_FOLDER] if path else []


def include(environment: MutableMapping[str, str]) -> None:
    environment["KERNLAUNCH"] = "1"
    if pth_file_runs():
        return
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *_other_folders(environment)])
    # Inductor gives its workers sys.path as their PYTHONPATH.
    if _STARTUP_FOLDER not in sys.path:
        sys.path.insert(0, _STARTUP_FOLDER)


def exclude(environment: MutableMapping[str, str]) -> None:
    environment.pop("KERNLAUNCH", None)
    if _STARTUP_FOLDER not in sys.path:
        return
    sys.path[:] = [folder for folder in sys.path if folder != _STARTUP_FOLDER]
    if others := _other_folders(environment):
        environment["PYTHONPATH"] = os.pathsep.join(others)
    else:
        environment.pop("PYTHONPATH", None)
