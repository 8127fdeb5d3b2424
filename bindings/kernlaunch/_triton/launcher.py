"""Our stand-in for Triton's `CudaLauncher`. Calling one runs no Python."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

from kernlaunch import _native
from kernlaunch._triton import stock
from kernlaunch._triton.names import compiled_name
from kernlaunch._triton.spec import METADATA, REQUIRED_METADATA, Spec


def _field(name: str) -> Any:
    def get(self: "CudaLauncher") -> Any:
        return getattr(self._spec, name)

    def set(self: "CudaLauncher", value: Any) -> None:
        self.__setstate__(self._spec._replace(**{name: value}))

    return property(get, set)


class CudaLauncher(_native.Launcher):
    def __new__(cls, src: Any = None, metadata: Any = None) -> Any:
        # The sanitizer's parameters change from release to release, so stock supplies them.
        if "gsan" in getattr(metadata, "instrumentation_mode", ""):
            return stock.CudaLauncher(src, metadata)
        return super().__new__(cls)

    def __init__(self, src: Any, metadata: Any) -> None:
        name = compiled_name(src, metadata)
        given = {field: getattr(metadata, field) for field in METADATA if hasattr(metadata, field)}
        if missing := [field for field in REQUIRED_METADATA if field not in given]:
            raise AttributeError(f"{name}: the kernel's metadata has no {' or '.join(missing)}")
        spec = Spec(
            name,
            tuple(src.signature),
            tuple(src.signature.values()),
            allows_oversized_shared=stock.RELEASE.oversized_shared,
            exact_count=not stock.RELEASE.generic_launch,
        )
        self.__setstate__(spec.with_metadata(given))

    def __setstate__(self, spec: Spec) -> None:
        self._build(spec)
        self._spec = spec
        self._explicit: dict[tuple[bool, bool], _native.Launcher] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaLauncher.__new__, (type(self),), self._spec

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Stock's __call__ goes through `launch`, so programs replace that to see or edit launches.
        if name == "launch" and type(self) is CudaLauncher:
            self.__class__ = _LauncherWithOwnLaunch

    gsan_enabled = False

    def launch(self, *call: Any) -> None:
        """Stock's inner entry, whose caller supplies the scratch buffers and launch flags."""
        where, flags = call[:5], (bool(call[5]), bool(call[6]))
        if stock.RELEASE.generic_launch:
            metadata_and_hooks, scratch, args = call[7:11], call[11:13], call[15]
        else:
            scratch, metadata_and_hooks, args = call[7:9], call[9:13], call[13:]
        if flags not in self._explicit:
            self._explicit[flags] = self._spec.with_explicit_scratch(*flags).build()
        self._explicit[flags](*where, *metadata_and_hooks, *args, *scratch)

    def _stock_attribute(self, name: str) -> Any:
        if not stock.RELEASE.generic_launch:
            raise AttributeError(name)
        signature = dict(zip(self._spec.labels, self._spec.types, strict=True))
        return getattr(stock.CudaLauncher(SimpleNamespace(signature=signature), self._spec), name)

    @cached_property
    def arg_annotations(self) -> Any:
        return self._stock_attribute("arg_annotations")

    @cached_property
    def kernel_signature(self) -> Any:
        return self._stock_attribute("kernel_signature")


# The metadata that stock's launcher has as attributes.
for _name in ("num_ctas", *REQUIRED_METADATA):
    setattr(CudaLauncher, _name, _field(_name))


class _LauncherWithOwnLaunch(CudaLauncher):
    def __call__(self, *args: Any) -> None:
        stock.CudaLauncher.__call__(self, *args)
