"""Loading an image, and launching its kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from kernlaunch import _images, _native
from kernlaunch._compile import Compiled, mismatch
from kernlaunch._errors import DriverError
from kernlaunch._images import Source
from kernlaunch._signature import Signature

Dims: TypeAlias = int | Sequence[int]


class Kernel(_native.Kernel):
    """One kernel of a module. `kernel[grid, block](*arguments)` launches it."""

    @property
    def signature(self) -> Signature:
        return self._signature()

    def with_signature(self, signature: str) -> Kernel:
        """Return this kernel with its types stated, as in "*fp32, i32". The image must agree."""
        return Kernel(self, signature)

    def bind(
        self,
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
        kernel = self if signature is None else self.with_signature(signature)
        return kernel._bind(
            grid,
            block,
            shared=shared,
            stream=stream,
            cluster=cluster,
            cooperative=bool(cooperative),
            pdl=bool(pdl),
        )

    def __repr__(self) -> str:
        return f"<kernlaunch.Kernel {self.signature.cpp_name or self.signature.name}>"


class Module(Mapping[str, Kernel]):
    """The kernels of one image, by name. A C++ kernel is also found by its C++ name."""

    def __init__(self, image: Source) -> None:
        compiled = image if isinstance(image, Compiled) else None
        self._symbols = compiled.symbols if compiled else {}
        with _images.opened(image) as data:
            try:
                self._library = _native.Library(data, compiled.ptx if compiled else "")
            except DriverError as error:
                if compiled and (cause := mismatch()):
                    error.args = (f"{error}\n{cause}",)
                raise
        self._kernels: dict[str, Kernel] = {}

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        return self._library.signatures()

    def __getitem__(self, name: str) -> Kernel:
        try:
            return self._kernels[name]
        except KeyError:
            pass
        return self._kernels.setdefault(name, Kernel(self._library, self._symbols.get(name, name)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)


def load(image: Source) -> Module:
    """Load PTX, a cubin or a fatbin, given as a path, bytes or text, for use on any device."""
    return Module(image)
