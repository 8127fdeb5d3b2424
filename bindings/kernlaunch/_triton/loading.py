"""Loading a `CompiledKernel`: once, for one owner, and only if its launcher fits its cubin."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from kernlaunch import _native
from kernlaunch._errors import ImageError
from kernlaunch._triton import stock
from kernlaunch._triton.launcher import CudaLauncher
from kernlaunch._triton.locks import lock_for
from kernlaunch._triton.replacements import Replacements
from kernlaunch._triton.spec import Spec

_UNLOADED = {"module": None, "function": None, "_run": None}


def _image_sizes(kernel: Any) -> list[int] | None:
    """Return None for an image that we cannot read, which the driver may still be able to."""
    image = kernel.kernel.encode() if isinstance(kernel.kernel, str) else kernel.kernel
    try:
        signatures = _native.read_signatures(image, None)
    except ImageError:
        return None
    signature = signatures.get(kernel.name)
    return None if signature is None else [param.size for param in signature.params]


def _without_trailing_constants(spec: Spec, constants: Any) -> Spec:
    """Triton compiles a constant in, even where a hand-written signature gives it a type."""
    count = len(spec.types)
    while count and (spec.types[count - 1] == "constexpr" or (count - 1,) in constants):
        count -= 1
    return spec._replace(labels=spec.labels[:count], types=spec.types[:count])


def _require_matching_sizes(kernel: Any) -> None:
    launcher = CudaLauncher(kernel.src, kernel.metadata)
    if not isinstance(launcher, CudaLauncher):  # The sanitizer's kernels get stock's.
        return
    ours, theirs, spec = launcher._parameter_sizes(), _image_sizes(kernel), launcher._spec
    if theirs is None or theirs == ours:
        return
    # The scratch pointers come last. A kernel that uses neither is not harmed by what lands there.
    if spec.global_scratch_size <= 0 and spec.profile_scratch_size <= 0:
        read = _without_trailing_constants(spec, getattr(kernel.src, "constants", {}))
        sizes = read.build()._parameter_sizes()
        if theirs in (sizes, sizes[:-1], sizes[:-2]):
            return
    raise RuntimeError(
        f"{spec.name}: its signature gives parameters of {ours} bytes, the two scratch pointers "
        f"included, and its compiled code takes {theirs}. Nothing was launched, as the kernel "
        "would read the wrong bytes. Check the signature and any override of the kernel's code."
    )


def _checked(load: Callable[[Any], None], before_load: Callable[[], None]) -> Callable[[Any], None]:
    @wraps(load)
    def _init_handles(self: Any) -> None:
        if self.module is not None and self.function is not None:
            return
        # Threads that met a new kernel together would each load it, and all but one would leak.
        with lock_for(self):
            before_load()
            if self.module is None and stock.drivers.active.launcher_cls is CudaLauncher:
                _require_matching_sizes(self)
            load(self)

    return _init_handles


def _state_without_handles(self: Any) -> dict[str, Any]:
    """A deep or pickled copy loads a module of its own, when it is first launched."""
    return {**vars(self), **_UNLOADED}


def _copy(self: Any) -> Any:
    copy = object.__new__(type(self))
    vars(copy).update(vars(self))
    # Dropping the copy would unload the original's module.
    if stock.RELEASE.unloads_modules and self.module is not None:
        vars(copy).update(_UNLOADED)
        copy._init_handles()
    return copy


def take_over(replacements: Replacements, before_load: Callable[[], None]) -> None:
    kernels = stock.CompiledKernel
    _native.triton_state.init_handles = _checked(kernels._init_handles, before_load)
    replacements.set(kernels, "_init_handles", _native.triton_state.init_handles)
    replacements.set(kernels, "__getstate__", _state_without_handles)
    replacements.set(kernels, "__copy__", _copy)
