"""One empty kernel through each launcher. A case is named "LAUNCHER: SHAPE"."""

import ctypes
import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kernlaunch
from kernlaunch._bench.cases import Case, call, make_arguments

torch.empty(1, device="cuda")  # Some peers expect a current context.

#: Pointers and ints.
TENSOR_SHAPES = {
    "0 arguments": (0, 0),
    "4 arguments": (3, 1),
    "14 arguments": (5, 9),
    "40 arguments": (14, 26),
}
RAW_SHAPES = {f"{shape}, raw": counts for shape, counts in TENSOR_SHAPES.items()}

_TVM_FFI = """
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/cuda/cubin_launcher.h>

void launch(%(parameters)s) {
  static tvm::ffi::CubinModule module(R"ptx(%(ptx)s)ptx");
  static auto kernel = module["k"];
  %(pointers)s
  void* arguments[] = {%(addresses)s};
  auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, 0));
  const tvm::ffi::dim3 grid(8), block(128);
  TVM_FFI_CHECK_CUBIN_LAUNCHER_CUDA_ERROR(kernel.Launch(arguments, grid, block, stream));
}
"""


def ptx(arguments: dict[str, Any]) -> str:
    declared = ", ".join(f".param .{'u64' if n[0] == 't' else 'u32'} {n}" for n in arguments)
    header = ".version 8.0\n.target sm_80\n.address_size 64\n"
    return f"{header}.visible .entry k({declared}) {{ ret; }}\n"


def function_of(arguments: dict[str, Any]) -> int:
    cuda, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuModuleLoadData(ctypes.byref(module), ptx(arguments).encode())
    cuda.cuModuleGetFunction(ctypes.byref(function), module, b"k")
    assert function.value
    return function.value


def as_tuple(arguments: dict[str, Any]) -> str:
    return f"({''.join(f'{name},' for name in arguments)})"


def type_codes(arguments: dict[str, Any]) -> str:
    return "".join("O" if name[0] == "t" else "i" for name in arguments)


def ours(arguments: dict[str, Any], **options: int) -> Case:
    launch = kernlaunch.load(ptx(arguments))["k"].bind(8, 128, **options)
    return Case(call("launch", list(arguments)), {"launch": launch, **arguments})


def inductor_static(arguments: dict[str, Any]) -> Case:
    launch = torch._C._StaticCudaLauncher._launch_kernel
    names = {"launch": launch, "function": function_of(arguments), "types": type_codes(arguments)}
    return Case(
        f"launch(function, 8, 1, 1, 4, 0, types, {as_tuple(arguments)}, 0)", names | arguments
    )


def inductor_fast(arguments: dict[str, Any]) -> Case:
    launch = torch._C._FastCudaLauncher(function_of(arguments), 4, 0, type_codes(arguments), 0)
    return Case(call("launch", ["8", "1", "1", "0", *arguments]), {"launch": launch, **arguments})


def tvm_ffi(arguments: dict[str, Any]) -> Case:
    from tvm_ffi import cpp

    kinds = {"t": "tvm::ffi::TensorView", "n": "int32_t"}
    source = _TVM_FFI % {
        "ptx": ptx(arguments),
        "parameters": ", ".join(f"{kinds[name[0]]} {name}" for name in arguments),
        "pointers": "".join(f"void* p{n} = {n}.data_ptr();" for n in arguments if n[0] == "t"),
        "addresses": "".join(f"&{'p' * (n[0] == 't')}{n}, " for n in arguments) + "nullptr",
    }
    nvidia = importlib.util.find_spec("nvidia")
    assert nvidia
    module = cpp.load_inline(
        f"launch{len(arguments)}",
        cpp_sources=source,
        functions="launch",
        extra_cflags=["-O3", "-DTVM_FFI_CUBIN_LAUNCHER_USE_DRIVER_API=1"],
        extra_include_paths=[
            str(Path(root, "cu13/include")) for root in nvidia.submodule_search_locations or []
        ],
    )
    launch = module.launch
    launch.release_gil = False
    return Case(call("launch", list(arguments)), {"launch": launch, **arguments})


def tvm_ffi_converted(arguments: dict[str, Any]) -> Case:
    from tvm_ffi import from_dlpack

    return tvm_ffi(
        {n: from_dlpack(value) if n[0] == "t" else value for n, value in arguments.items()}
    )


def cuda_core(arguments: dict[str, Any]) -> Case:
    from cuda import core

    device = core.Device()
    device.set_current()
    names = {
        "launch": core.launch,
        "on": device.default_stream,
        "config": core.LaunchConfig(grid=8, block=128),
        "kernel": core.ObjectCode.from_ptx(ptx(arguments).encode()).get_kernel("k"),
        **{n: value if n[0] == "t" else np.int32(value) for n, value in arguments.items()},
    }
    return Case(call("launch", ["on", "config", "kernel", *arguments]), names)


def cuda_bindings(arguments: dict[str, Any]) -> Case:
    from cuda.bindings import driver

    names = {
        "launch": driver.cuLaunchKernel,
        "function": driver.CUfunction(function_of(arguments)),
        "on": driver.CUstream(0),
        "types": tuple(ctypes.c_void_p if n[0] == "t" else ctypes.c_int for n in arguments),
    }
    parameters = f"({as_tuple(arguments)}, types)" if arguments else "0"
    return Case(f"launch(function, 8, 1, 1, 128, 1, 1, 0, on, {parameters}, 0)", names | arguments)


def cupy(arguments: dict[str, Any]) -> Case:
    from cupy.cuda import function

    module = function.Module()
    module.load(ptx(arguments).encode())
    names = {n: (np.uint64 if n[0] == "t" else np.int32)(value) for n, value in arguments.items()}
    statement = f"kernel((8,), (128,), {as_tuple(arguments)})"
    return Case(statement, {"kernel": module.get_function("k"), **names})


def with_tensors(launcher: Callable[..., Case], tensors: int, ints: int) -> Case:
    return launcher(make_arguments(tensors, ints, 0))


def with_addresses(launcher: Callable[..., Case], tensors: int, ints: int) -> Case:
    kept = make_arguments(tensors, ints, 0)
    case = launcher({n: value.data_ptr() if n[0] == "t" else value for n, value in kept.items()})
    case.names["kept"] = kept
    return case


_GROUPS: list[tuple[Any, dict[str, tuple[int, int]], dict[str, Callable[..., Case]]]] = [
    (
        with_tensors,
        TENSOR_SHAPES,
        {
            "kernlaunch": ours,
            "Inductor, static": inductor_static,
            "Inductor, fast": inductor_fast,
            "TVM-FFI": tvm_ffi,
            "TVM-FFI, own tensors": tvm_ffi_converted,
        },
    ),
    (
        with_addresses,
        RAW_SHAPES,
        {
            "kernlaunch": partial(ours, stream=0),
            "cuda.core": cuda_core,
            "cuda.bindings": cuda_bindings,
            "CuPy": cupy,
        },
    ),
]
CASES = {
    f"{name}: {shape}": partial(make, launcher, *counts)
    for make, shapes, launchers in _GROUPS
    for name, launcher in launchers.items()
    for shape, counts in shapes.items()
    if any(counts) or launcher is not tvm_ffi_converted  # It would have nothing to convert.
}
