"""Kernels' signatures, from their images. This needs no GPU and no driver."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from kernlaunch import _native
from kernlaunch._compile import Compiled
from kernlaunch._errors import ImageError

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Compiled
Dim3: TypeAlias = tuple[int, int, int]


class Param(NamedTuple):
    """One parameter. Each field but the size is None where the image does not say."""

    size: int
    align: int | None
    kind: str | None
    offset: int | None


class Signature(NamedTuple):
    """What a kernel takes, and what it requires of a launch."""

    name: str
    params: tuple[Param, ...]
    max_threads: int | None
    required_block: Dim3 | None
    required_cluster: Dim3 | None
    max_cluster_blocks: int | None
    needs_cluster: bool
    grid_counts_clusters: bool

    @property
    def cpp_name(self) -> str | None:
        """The demangled name with its parameter types, for a C++ kernel."""
        return _native.cpp_name(self.name)


def to_signature(row: tuple[Any, ...]) -> Signature:
    name, params, *bounds = row
    return Signature(name, tuple(map(Param._make, params)), *bounds)


def by_name(rows: Iterable[tuple[Any, ...]]) -> dict[str, Signature]:
    return {row[0]: to_signature(row) for row in rows}


def parse_arch(arch: str | int) -> int:
    match = re.fullmatch(r"(?:sm_|compute_)?(\d{2,3})[af]?", str(arch))
    if not match:
        raise ValueError(f"{arch!r} is not an architecture such as 'sm_90'")
    return int(match[1])


@contextmanager
def opened(source: Source) -> Iterator[bytes | bytearray | memoryview]:
    """Give an image's bytes, and put the file's name on any ImageError."""
    if isinstance(source, str) and re.search(r"\n|\.version\s|define\s.*\(", source):
        yield source.encode()
    elif isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            try:
                if size > _native.MAX_IMAGE_BYTES:
                    raise ImageError(
                        f"has {size} bytes, and the limit is {_native.MAX_IMAGE_BYTES}"
                    )
                yield file.read(size or _native.MAX_IMAGE_BYTES + 1)  # A pipe has no size.
            except ImageError as error:
                raise ImageError(f"{os.fspath(source)}: {error}") from None
    else:
        yield source.image if isinstance(source, Compiled) else source


def signatures(image: Source, *, arch: str | int | None = None) -> dict[str, Signature]:
    """Return the signature of each kernel in PTX, a cubin, a fatbin or NVPTX LLVM IR.

    Args:
        image: A path, the bytes, or the text.
        arch: Read only the entries of a fatbin that such a device would run.
    """
    with opened(image.ptx if isinstance(image, Compiled) else image) as data:
        return by_name(_native.read_signatures(data, None if arch is None else parse_arch(arch)))
