"""Kernels' signatures, from their images. This needs no GPU and no driver."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeGuard, cast

from kernlaunch import _native
from kernlaunch._compile import Compiled, parse_arch
from kernlaunch._errors import ImageError
from kernlaunch._signature import Signature

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Compiled


def is_path(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(source, str):
        return not re.search(r"\n|\.version\s|define\s.*\(", source)
    return isinstance(source, os.PathLike)


@contextmanager
def opened(source: Source) -> Iterator[bytes | bytearray | memoryview]:
    """Give an image's bytes, and put the file's name on any ImageError."""
    if is_path(source):
        with open(source, "rb") as file:
            size, limit = os.fstat(file.fileno()).st_size, _native.MAX_IMAGE_BYTES
            try:
                if size > limit:
                    raise ImageError(f"has {size} bytes, and the limit is {limit}")
                yield file.read(size or limit + 1)  # A pipe has no size.
            except ImageError as error:
                raise ImageError(f"{os.fspath(source)}: {error}") from None
    elif isinstance(source, Compiled):
        if not source.image:
            raise ImageError(
                "the compiler made no cubin and no PTX, as happens with -dlto, whose LTO IR cannot "
                "run until it is linked. Compile without it"
            )
        yield source.image
    elif isinstance(source, str):
        yield source.encode(errors="surrogateescape")
    else:
        yield cast("bytes", source)


def signatures(image: Source, *, arch: str | int | None = None) -> dict[str, Signature]:
    """Return the signature of each kernel in PTX, a cubin, a fatbin or NVPTX LLVM IR.

    Args:
        image: A path, the bytes, or the text.
        arch: Read only the entries of a fatbin that such a device would run.
    """
    if isinstance(image, Compiled) and image.ptx:
        image = image.ptx  # It says more than the cubin.
    with opened(image) as data:
        return _native.read_signatures(data, None if arch is None else parse_arch(arch))
