"""The layers that kernlaunch puts into Triton, and the pieces that each copies or assumes.

After a change here, regenerate fingerprints.json as docs/compatibility.md says.
"""

from dataclasses import dataclass, field

from kernlaunch._triton.release import RELEASES

_INJECTED = dict.fromkeys(
    knob for release in RELEASES.values() for knob in release.injected_options
)

_JIT = "runtime/jit.py"
_TUNING = "runtime/autotuner.py"
_COMPILER = "compiler/compiler.py"
_CORE = "language/core.py"
_KNOBS = "knobs.py"
_NVIDIA = "backends/nvidia/driver.py"
_DRIVERS = "backends/driver.py"
_BACKEND = "backends/compiler.py"
_NVIDIA_BACKEND = "backends/nvidia/compiler.py"
_ALLOCATION = "runtime/_allocation.py"
_SELECTION = "runtime/driver.py"


def _in(file: str, *names: str) -> list[str]:
    return [f"{file}:{name}" for name in names]


@dataclass(eq=False, repr=False)
class Layer:
    """A part of kernlaunch that can step back by itself, and leave its work to Triton's own code.

    Attributes:
        needs: The layers without which it steps back too.
        together: Pieces that must all be those of one release, which decides the layer's flags.
        apart: Pieces that we treat alike in every release, so each may be that of any.
    """

    name: str
    apart: list[str]
    needs: tuple["Layer", ...] = ()
    together: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.name


_COPYING = ("getstate", "setstate", "copy", "deepcopy", "reduce", "reduce_ex")
_RULES = (
    "supports_native_tensor_specialization",
    "get_int_specialization",
    "get_tensor_specialization",
)

LAUNCHER = Layer(
    "launcher and utilities",
    together=[
        "backends/nvidia/driver.c",
        *_in(_NVIDIA, "CudaUtils", "CudaLauncher", "ty_to_cpp"),
        *_in(_NVIDIA, "make_launcher", "FLOAT_STORAGE_TYPE", "FLOAT_PACK_FUNCTION"),
        *_in(_NVIDIA, "_BASE_ARGS_FORMAT", "_BASE_ARGS_FORMAT_LEN"),
        *_in(_NVIDIA, "expand_signature", "make_kernel_signature", "annotate_arguments"),
        *_in(_NVIDIA, "make_tensordesc_arg", "TMA_DTYPE_DEVICE_TO_HOST", "TMA_TF32"),
        *_in(_NVIDIA, "wrap_handle_tensordesc", "wrap_handle_tensordesc_impl"),
        *_in(_NVIDIA, "decompose_descriptor", "is_enabled"),
        *_in(_NVIDIA, "CudaDriver._get_current_device", "CudaDriver._get_current_stream"),
        *_in(_DRIVERS, "expand_signature", "_expand_descriptor", "_parse_descriptor"),
        *_in(_DRIVERS, "decompose_descriptor", "wrap_handle_tensordesc_impl", "_is_descriptor"),
        *_in("_instrumentation.py", "is_enabled", "_mode_names"),
    ],
    apart=[
        *_in(_NVIDIA, "CudaDriver.__init__"),
        *_in(_NVIDIA_BACKEND, "CUDABackend.pack_metadata"),
        *_in(_ALLOCATION, "_allocator", "_profile_allocator", "_AllocatorWrapper.get"),
        *_in(_ALLOCATION, "has_profile_allocator"),
    ],
)
SELECTION = Layer(
    "driver selection",
    together=_in(_NVIDIA, "CudaDriver.is_active", "_cuda_driver_is_active"),
    apart=_in(_SELECTION, "_create_driver", "DriverConfig.default"),
)
HOOKS = Layer("hook chains", apart=_in(_KNOBS, "HookChain.__call__"))
LOADING = Layer(
    "kernel loading",
    apart=[
        *_in(_COMPILER, "CompiledKernel._init_handles", "CompiledKernel.__del__"),
        # No release has these, and we add our own way of copying.
        *_in(_COMPILER, *(f"CompiledKernel.__{method}__" for method in _COPYING)),
    ],
)
DISPATCH = Layer(
    "JIT dispatch",
    needs=(LOADING,),
    together=_in(_JIT, "JITFunction.run"),
    apart=[
        *_in(_JIT, "JITFunction.create_binder", "create_function_from_signature"),
        *_in(_JIT, "native_specialize_impl", "JITCallable.cache_key"),
        *_in(_JIT, "compute_cache_key", "_replace_jit_callables"),
        *_in("_utils.py", "is_namedtuple"),
        *_in(_COMPILER, "CompiledKernel.run", "CompiledKernel.launch_metadata"),
        *_in(_SELECTION, "DriverConfig.active"),
        *_in(_BACKEND, *(f"BaseBackend.{rule}" for rule in _RULES)),
        *_in(_NVIDIA_BACKEND, *(f"CUDABackend.{rule}" for rule in _RULES)),
        *_in(_KNOBS, "runtime_knobs.add_stages_inspection_hook"),
        *_in(_KNOBS, "runtime_knobs.launch_enter_hook", "runtime_knobs.launch_exit_hook"),
        *_in(_KNOBS, *(f"{knob.group}_knobs.{knob.name}" for knob in _INJECTED)),
        *_in(_KNOBS, "env_base.__get__", "env_base.transform", "env_bool"),
        # Keys and captured globals are compared by `value` and `name`, without calling these.
        *_in(_CORE, "constexpr.__eq__", "constexpr.__ne__", "constexpr.__bool__"),
        *_in(_CORE, "constexpr.__hash__", "constexpr.__repr__"),
        *_in(_CORE, "dtype.__eq__", "dtype.__ne__", "dtype.__hash__", "dtype.__repr__"),
    ],
)
SUBSCRIPT = Layer("kernel[grid]", needs=(DISPATCH,), apart=_in(_JIT, "KernelInterface.__getitem__"))
COMPILED = Layer(
    "compiled[grid]", needs=(LAUNCHER, DISPATCH), apart=_in(_COMPILER, "CompiledKernel.__getitem__")
)
AUTOTUNER = Layer("autotuner", apart=_in(_TUNING, "Autotuner.run", "Config.all_kwargs"))
HEURISTICS = Layer("heuristics", apart=_in(_TUNING, "Heuristics.run"))
ARITHMETIC = Layer(
    "arithmetic",
    apart=[
        *_in("__init__.py", "cdiv", "next_power_of_2"),
        *_in(_JIT, "ConstexprFunction.__call__"),
        *_in(_CORE, "_unwrap_if_constexpr"),
    ],
)

#: What launcher-only mode keeps, and the rest. Each layer comes after those that it needs.
BACKEND_LAYERS = (LAUNCHER, SELECTION, HOOKS, LOADING)
DISPATCH_LAYERS = (DISPATCH, SUBSCRIPT, COMPILED, AUTOTUNER, HEURISTICS, ARITHMETIC)
LAYERS = BACKEND_LAYERS + DISPATCH_LAYERS

PIECES = [piece for layer in LAYERS for piece in layer.together + layer.apart]

#: Triton 3.6 keeps its launcher's C source in a string.
EMBEDS_C = _in(_NVIDIA, "make_launcher")

#: Functions that a program may have replaced with its own before install(), at no cost to their
#: layer. Either we call whatever is there, or the native path checks that it is Triton's.
REPLACEABLE = {
    *_in(_JIT, "JITFunction.run", "JITFunction.create_binder", "create_function_from_signature"),
    *_in(_JIT, "compute_cache_key", "JITCallable.cache_key", "KernelInterface.__getitem__"),
    *_in(_COMPILER, "CompiledKernel.run", "CompiledKernel.launch_metadata"),
    *_in(_NVIDIA, "CudaDriver.__init__", "CudaDriver.is_active"),
    *_in(_NVIDIA, "CudaDriver._get_current_device", "CudaDriver._get_current_stream"),
    *_in(_NVIDIA_BACKEND, "CUDABackend.pack_metadata"),
    *_in(_ALLOCATION, "_AllocatorWrapper.get", "has_profile_allocator"),
    *_in(_SELECTION, "DriverConfig.active"),
    *_in(_JIT, "ConstexprFunction.__call__"),
    *_in("__init__.py", "cdiv", "next_power_of_2"),
    *SELECTION.apart,
    *HOOKS.apart,
    *LOADING.apart,
    *COMPILED.apart,
    *AUTOTUNER.apart,
    *HEURISTICS.apart,
}
