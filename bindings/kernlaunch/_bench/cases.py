"""The calls that are timed. Each is a statement, with the names that it uses."""

import ctypes
import importlib
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import kernlaunch
from kernlaunch import dryrun

#: In each timing. A real driver blocks once about a thousand launches are queued.
LAUNCHES = 2000 if dryrun.is_loaded() else 400

_FOLDER = tempfile.TemporaryDirectory()

#: Tensors, run-time ints and constexprs, by the number of arguments.
SHAPES = {
    0: (0, 0, 0),
    5: (3, 1, 1),
    15: (5, 6, 4),
    19: (5, 9, 5),
    28: (10, 9, 9),
    58: (14, 26, 18),
    200: (60, 100, 40),
}


@dataclass
class Case:
    statement: str
    names: dict[str, Any]
    launches: int = 1
    #: The part of the statement's time that the user's own callbacks take, as a statement.
    callbacks: str = "pass"
    #: Entered around the timing.
    during: Callable[[], AbstractContextManager[Any]] = nullcontext


def make_kernel(parameters: list[str], preamble: str = "", body: str = "pass") -> Any:
    path = Path(tempfile.mkstemp(".py", dir=_FOLDER.name)[1])
    path.write_text(
        f"import triton\nimport triton.language as tl\n{preamble}\n"
        f"@triton.jit\ndef kernel({', '.join(parameters)}):\n    {body}\n"
    )
    module: dict[str, Any] = {"__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), module)
    return module["kernel"]


def make_arguments(tensors: int, ints: int, constexprs: int) -> dict[str, Any]:
    """No int is 1, which Triton would fold away."""
    return {
        **{f"t{i}": torch.empty(1024, device="cuda") for i in range(tensors)},
        **{f"n{i}": 1000 + 8 * i for i in range(ints)},
        **{f"C{i}": 32 << i % 3 for i in range(constexprs)},
    }


def kernel_for(arguments: dict[str, Any], **source: str) -> Any:
    return make_kernel([f"{n}: tl.constexpr" if n.isupper() else n for n in arguments], **source)


def call(callee: str, positional: list[str], keywords: Iterable[str] = ()) -> str:
    return f"{callee}({', '.join([*positional, *(f'{name}={name}' for name in keywords)])})"


def written_out(kernel: Any, arguments: dict[str, Any]) -> Case:
    return Case(call("kernel[(8,)]", list(arguments)), {"kernel": kernel, **arguments})


def launcher_alone(count: int, spread: bool = False) -> Case:
    arguments = make_arguments(*SHAPES[count])
    compiled = kernel_for(arguments)[(1,)](*arguments.values())
    runtime = triton.knobs.runtime
    names = {
        **{"x": 8, "y": 1, "z": 1, "stream": torch.cuda.current_stream().cuda_stream},
        "function": compiled.function,
        "packed": compiled.packed_metadata,
        "metadata": None,
        "enter": runtime.launch_enter_hook,
        "leave": runtime.launch_exit_hook,
        **arguments,
    }
    statement = call("compiled.run", ["*values"] if spread else list(names))
    return Case(statement, {**names, "compiled": compiled, "values": tuple(names.values())})


def plain(count: int, keywords: int = 0, spread: bool = False, **options: int) -> Case:
    arguments = make_arguments(*SHAPES[count])
    split = count - keywords
    positional = ["*values"] if spread else list(arguments)[:split]
    statement = call("kernel[(8,)]", positional, [*list(arguments)[split:], *options])
    names = {"kernel": kernel_for(arguments), "values": tuple(arguments.values())}
    return Case(statement, {**names, **arguments, **options})


def like_five(statement: str, launches: int = 1, **names: Any) -> Case:
    """A call of the kernel with five arguments. `{}` stands for the first four."""
    case = plain(5)
    return Case(statement.replace("{}", "t0, t1, t2, n0"), case.names | names, launches)


def captured_globals() -> Case:
    preamble = "A, B, C = tl.constexpr(1), tl.constexpr(2.0), tl.constexpr(3)"
    arguments = make_arguments(*SHAPES[5])
    kernel = kernel_for(arguments, preamble=preamble, body="tl.store(t0, A + B + C)")
    return like_five("kernel[(8,)]({}, 128)", kernel=kernel)


def alternating(variants: int) -> Case:
    """Takes turns among eight of the variants. All share one binary, as only lookup is timed."""
    case = like_five("; ".join(f"kernel[(8,)]({{}}, {2 + i})" for i in range(8)), launches=8)
    kernel, *arguments = (case.names[name] for name in ("kernel", "t0", "t1", "t2", "n0"))
    compiled = kernel[(1,)](*arguments, 2)
    kernel.compile = lambda *args, **kwargs: compiled
    for value in [*range(2, 2 + variants)] * 2:
        kernel[(1,)](*arguments, value)
    return case


def callable_grid() -> Case:
    case = like_five("kernel[grid]({}, C0=128)")
    size = case.names["n0"]
    case.names["grid"] = lambda meta: (triton.cdiv(size, meta["C0"]),)
    return case


def tuned(heuristics: int) -> Case:
    """Heuristics over autotune, called by keyword, as flash-linear-attention does it."""
    arguments = make_arguments(5, 9, 0)
    functions = {f"H{i}": lambda args: args["t0"] is not None for i in range(heuristics)}
    kernel = kernel_for({**arguments, **functions, "BLOCK": None})
    configs = [triton.Config({"BLOCK": size}, num_warps=4) for size in (32, 64)]
    kernel = triton.heuristics(functions)(triton.autotune(configs, key=["n0", "n1"])(kernel))
    return Case(
        call("kernel[(8,)]", [], arguments),
        {"kernel": kernel, "args": arguments, **arguments, **functions},
        callbacks="; ".join(f"{name}(args)" for name in functions),
    )


def descriptors() -> Case:
    base = torch.empty(256, 256, dtype=torch.float16, device="cuda")
    names = {f"d{i}": TensorDescriptor.from_tensor(base, [64, 64]) for i in range(3)}
    body = "d2.store([0, 0], d0.load([0, 0]) + d1.load([0, 0]))"
    return written_out(make_kernel(list(names), body=body), names)


def tuples() -> Case:
    values = tuple(make_arguments(3, 6, 0).values())
    names = {"tensors": values[:3], "sizes": values[3:6], "strides": values[6:]}
    return written_out(make_kernel(list(names)), names)


def falling_back() -> Case:
    case = plain(19)
    case.names["kernel"].add_pre_run_hook(lambda *args, **kwargs: None)
    return case


def other_constexprs() -> Case:
    names = {"TEXT": "gelu", "SCALE": 0.5, "TYPE": tl.float16, "FUNCTION": make_kernel([])}
    arguments = make_arguments(3, 1, 0) | names
    return written_out(kernel_for(arguments), arguments)


def subclass() -> Case:
    tensor = torch.empty(1024, device="cuda").as_subclass(type("Weight", (torch.Tensor,), {}))
    return like_five("kernel[(8,)]({}, 128)", t0=tensor)


def compiled_kernel() -> Case:
    case = like_five("compiled[8, 1, 1]({}, 128)")
    case.names["compiled"] = eval("kernel[(8,)](t0, t1, t2, n0, 128)", case.names)
    return case


def tensors(count: int) -> Case:
    arguments = make_arguments(count, 0, 0)
    names = {"kernel": kernel_for(arguments), "values": tuple(arguments.values())}
    return Case("kernel[(8,)](*values)", names)


def call_driver(function: str, *arguments: object) -> None:
    if status := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        raise RuntimeError(f"{function} gave CUDA error {status}")


def _tensor_at_a_low_address() -> Any:
    """Where torch's tensors lie under its cudaMallocAsync allocator. It is never freed."""
    address = ctypes.c_uint64()
    with dryrun.low_addresses() if dryrun.is_loaded() else nullcontext():
        call_driver("cuMemAllocAsync", ctypes.byref(address), ctypes.c_size_t(4096), None)
    torch.cuda.synchronize()
    if address.value >= 2**44:
        raise RuntimeError(f"this driver's pool is not at a low address, but at {address.value:#x}")
    layout = {"version": 2, "shape": (1024,), "typestr": "<f4", "data": (address.value, False)}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device="cuda")


def views(low: bool = False) -> Case:
    """A view of freed storage gives its offset as its address, which a low address resembles."""
    case = plain(5)
    for name in ("t0", "t1", "t2"):
        case.names[name] = (_tensor_at_a_low_address() if low else case.names[name])[16:]
    return case


def duck_typed() -> Case:
    class Pointer:
        dtype = torch.float32

        def data_ptr(self) -> int:
            return address

    case = like_five("kernel[(8,)](pointer, t1, t2, n0, 128)", pointer=Pointer())
    address: int = case.names["t0"].data_ptr()
    return case


def numpy_float() -> Case:
    scale = importlib.import_module("numpy").float64(0.5)
    return like_five("kernel[(8,)]({}, scale)", scale=scale)


@contextmanager
def hooked() -> Iterator[None]:
    hooks = triton.knobs.runtime.launch_enter_hook
    hooks.add(id)
    try:
        yield
    finally:
        hooks.remove(id)


def two_threads() -> Case:
    """The time is for each launch, and includes the threads' start."""
    case = plain(5)
    loop = compile(f"for _ in range({LAUNCHES // 2}): {case.statement}", "loop", "exec")

    def launch_on(stream: Any) -> None:
        with torch.cuda.stream(stream):
            exec(loop, dict(case.names))

    def both() -> None:
        stream = torch.cuda.current_stream()
        threads = [threading.Thread(target=launch_on, args=(stream,)) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    return Case("both()", {"both": both}, LAUNCHES)


def profiled() -> AbstractContextManager[Any]:
    return kernlaunch.profile(quiet=True) if kernlaunch.is_active() else nullcontext()


CASES: dict[str, Callable[[], Case]] = {
    "0 arguments": lambda: plain(0),
    "5 arguments": lambda: plain(5),
    "19 arguments": lambda: plain(19),
    "58 arguments, from a tuple": lambda: plain(58, spread=True),
    "58 arguments, written out": lambda: plain(58),
    "5 arguments, 1 by keyword": lambda: plain(5, keywords=1),
    "19 arguments, 11 by keyword": lambda: plain(19, keywords=11),
    "15 arguments, all by keyword": lambda: plain(15, keywords=15),
    "5 arguments and num_warps": lambda: plain(5, num_warps=8),
    "3 captured globals": captured_globals,
    "8 variants in turn": lambda: alternating(8),
    "8 of 1,000 variants in turn": lambda: alternating(1000),
    "28 arguments, all by keyword": lambda: plain(28, keywords=28),
    "Callable grid with cdiv": callable_grid,
    "Autotune under 2 heuristics": lambda: tuned(2),
    "Autotune under 8 heuristics": lambda: tuned(8),
    "3 TMA descriptors": descriptors,
    "Tuple arguments": tuples,
    "Fallback (a pre-run hook)": falling_back,
    "compiled.run, 0 arguments": lambda: launcher_alone(0),
    "compiled.run, 19 arguments": lambda: launcher_alone(19),
    "compiled.run, 58 arguments, from a tuple": lambda: launcher_alone(58, spread=True),
    "compiled.run, 58 arguments, written out": lambda: launcher_alone(58),
    "compiled[grid]": compiled_kernel,
    "kernel.run": lambda: like_five("kernel.run({}, 128, grid=(8,), warmup=False)"),
    "str, float, dtype and function constexprs": other_constexprs,
    "A tensor subclass": subclass,
    "A duck-typed pointer": duck_typed,
    "A NumPy float as a constexpr": numpy_float,
    "200 arguments, from a tuple": lambda: plain(200, spread=True),
    "A launch hook": lambda: replace(plain(5), during=hooked),
    "Two threads": two_threads,
    "5 arguments, while profiling": lambda: replace(plain(5), during=profiled),
    "4 tensors": lambda: tensors(4),
    "36 tensors": lambda: tensors(36),
    "3 views": views,
    "3 views, at low addresses": lambda: views(low=True),
}
