"""Make each step of install() fail in turn, and require that Triton is then as it was."""

import gc
import inspect
import itertools
import os
import re
import sys

import pytest
import triton
from every_layer import launch

import kernlaunch
from harness import report
from kernlaunch._triton import patch

FOLDER = os.path.dirname(patch.__file__)
STEP = re.compile("take_over|_replace|_switch_over|^set$")


MODULES = [module for name, module in sys.modules.items() if name.startswith("triton")]
CLASSES = {value for module in MODULES for value in vars(module).values() if type(value) is type}


def attributes():
    owners = [*MODULES, *CLASSES, *filter(None, [triton.runtime.driver._active])]
    # Importing a submodule binds it in its package, which is no patch.
    return [{k: v for k, v in vars(owner).items() if type(v) is not type(sys)} for owner in owners]


def install_failing_at(step, error):
    """Raise at the given one of the calls that installing makes. Return whether there was one."""
    calls = itertools.count()
    failed = []

    def fail(frame, event, _):
        if event not in ("call", "c_call") or frame.f_code.co_flags & inspect.CO_GENERATOR:
            return
        caller = (frame if event == "c_call" else frame.f_back).f_code
        is_step = caller.co_filename.startswith(FOLDER) and STEP.search(caller.co_name)
        if is_step and next(calls) == step:
            failed.append(True)
            raise error

    sys.setprofile(fail)
    try:
        kernlaunch.install()
    finally:
        sys.setprofile(None)
    return bool(failed)


gc.freeze()  # Each step searches the heap for kernels, and torch makes it large.
if sys.argv[1] == "warm":
    launch()
before = attributes()
for step in itertools.count():
    if not install_failing_at(step, MemoryError(f"step {step}")):
        break
    assert not kernlaunch.is_active()
    for old, new in zip(before, attributes(), strict=True):
        assert new == old, (step, [key for key in old | new if old.get(key) is not new.get(key)])

kernlaunch.uninstall()
with pytest.raises(KeyboardInterrupt):
    install_failing_at(step - 1, KeyboardInterrupt())
launch()
kernlaunch.install()
launch()
report(step)
