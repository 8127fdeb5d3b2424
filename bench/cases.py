"""The calls that are timed. Each is a statement, with the names that it uses."""

import importlib.util
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import triton

_FOLDER = tempfile.TemporaryDirectory()

#: Tensors, run-time ints and constexprs, by the number of arguments.
SHAPES = {0: (0, 0, 0), 5: (3, 1, 1), 19: (5, 9, 5), 28: (10, 9, 9), 58: (14, 26, 18)}


@dataclass
class Case:
    statement: str
    names: dict[str, Any]
    #: How many times less host time than stock Triton the call has to take.
    target: float | None = None
    launches: int = 1
    #: The part of the statement's time that the user's own callbacks take, as a statement.
    callbacks: str = "pass"


def make_kernel(parameters: list[str], preamble: str = "", body: str = "pass") -> Any:
    path = Path(tempfile.mkstemp(".py", dir=_FOLDER.name)[1])
    path.write_text(
        f"import triton\nimport triton.language as tl\n{preamble}\n"
        f"@triton.jit\ndef kernel({', '.join(parameters)}):\n    {body}\n"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def make_arguments(tensors: int, ints: int, constexprs: int) -> dict[str, Any]:
    """No int is 1, which Triton would fold away."""
    return {
        **{f"t{i}": torch.empty(1024, device="cuda") for i in range(tensors)},
        **{f"n{i}": 1000 + 8 * i for i in range(ints)},
        **{f"C{i}": 32 << i % 3 for i in range(constexprs)},
    }


def kernel_for(arguments: dict[str, Any], **source: str) -> Any:
    return make_kernel([f"{n}: tl.constexpr" if n.isupper() else n for n in arguments], **source)


def launcher_alone(count: int) -> Case:
    arguments = make_arguments(*SHAPES[count])
    compiled = kernel_for(arguments)[(1,)](*arguments.values())
    runtime = triton.knobs.runtime
    leading = {
        "function": compiled.function,
        "packed": compiled.packed_metadata,
        "metadata": None,
        "enter": runtime.launch_enter_hook,
        "leave": runtime.launch_exit_hook,
    }
    statement = f"compiled.run(8, 1, 1, 0, {', '.join([*leading, *arguments])})"
    return Case(statement, {"compiled": compiled, **leading, **arguments}, target=5)


CASES: dict[str, Callable[[], Case]] = {
    f"compiled.run, {n} arguments": lambda n=n: launcher_alone(n) for n in (0, 19, 58)
}
