"""Runs at the start of every interpreter on the dry-run driver, then runs the module it hides."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import _unsaved_tuning

_unsaved_tuning.install()

# Only later folders, so that two modules of this kind cannot run each other for ever.
_folders = [os.path.abspath(folder) for folder in sys.path]
_here = os.path.dirname(os.path.abspath(__file__))
_later = [folder for folder in _folders[_folders.index(_here) :] if folder != _here]
if (_spec := PathFinder.find_spec("sitecustomize", _later)) and _spec.loader:
    sys.modules[_spec.name] = _module = module_from_spec(_spec)
    _spec.loader.exec_module(_module)
