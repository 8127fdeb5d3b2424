"""Loading an image, and launching its kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

from kernlaunch import _images, _native
from kernlaunch._compile import Compiled, mismatch
from kernlaunch._errors import DriverError
from kernlaunch._images import Source
from kernlaunch._signature import Signature

Dims: TypeAlias = int | Sequence[int]
_Kernel = TypeVar("_Kernel")


# The `bind` method of both a local kernel and a worker's. nanobind's classes take no second base.
def bind(
    self: Any,
    grid: Dims,
    block: Dims | None = None,
    *,
    shared: int = 0,
    stream: object = None,
    cluster: Dims | None = None,
    cooperative: bool = False,
    pdl: bool = False,
    signature: str | None = None,
) -> Callable[..., None]:
    """Check everything but the arguments now, and return the function that launches.

    Args:
        grid: In blocks, unless the signature says `grid_counts_clusters`.
        block: In threads. It may be left out where the image requires one.
        shared: Bytes of dynamic shared memory. The kernel's limit is raised as needed.
        stream: By default torch's current stream at each launch, or else the null stream.
        cluster: In blocks. It may be left out where the image requires one.
        cooperative: Make a cooperative launch.
        pdl: Allow programmatic dependent launch.
        signature: As for `with_signature`.
    """
    kernel: Kernel = self if signature is None else self.with_signature(signature)
    flags = {"cooperative": bool(cooperative), "pdl": bool(pdl)}
    return kernel._bind(grid, block, shared=shared, stream=stream, cluster=cluster, **flags)


class Kernel(_native.Kernel):
    """One kernel of a module. `kernel[grid, block](*arguments)` launches it."""

    @property
    def signature(self) -> Signature:
        return self._signature()

    def with_signature(self, signature: str) -> Kernel:
        """Return this kernel with its types stated, as in "*fp32, i32". The image must agree."""
        return Kernel(self, signature)

    bind = bind

    def __repr__(self) -> str:
        return f"<kernlaunch.Kernel {self.signature.cpp_name or self.signature.name}>"


class KernelsByName(Mapping[str, _Kernel]):
    """Looks each kernel up once. `find` must not refer to this object, or the two form a cycle."""

    signatures: dict[str, Signature]

    def __init__(self, find: Callable[[str], _Kernel]) -> None:
        self._find = cache(find)

    def __getitem__(self, name: str) -> _Kernel:
        return self._find(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)


class Module(KernelsByName[Kernel]):
    """The kernels of one image, by name. A C++ kernel is also found by its C++ name."""

    def __init__(self, image: Source) -> None:
        compiled = image if isinstance(image, Compiled) else None
        symbols = compiled.symbols if compiled else {}
        with _images.opened(image) as data:
            try:
                self._library = library = _native.Library(data, compiled.ptx if compiled else "")
            except DriverError as error:
                if compiled and (cause := mismatch()):
                    error.args = (f"{error}\n{cause}",)
                raise
        super().__init__(lambda name: Kernel(library, symbols.get(name, name)))

    @cached_property
    def signatures(self) -> dict[str, Signature]:  # type: ignore[override]
        return self._library.signatures()


def load(image: Source) -> Module:
    """Load PTX, a cubin or a fatbin, given as a path, bytes or text, for use on any device."""
    return Module(image)
