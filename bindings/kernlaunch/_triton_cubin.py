"""Running a cubin that Triton compiled, on a host that has no Triton."""

import json
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernlaunch._images import Source
from kernlaunch._memory import Buffer
from kernlaunch._modules import Dims, load

_SCRATCH = ("global_scratch_size", "profile_scratch_size")


class TritonKernel:
    """`kernel[grid](*arguments)` launches it. The grid counts Triton's programs."""

    def __init__(self, image: Source, metadata: Mapping[str, Any], signature: str | None) -> None:
        if missing := {"name", "num_warps", "shared", *_SCRATCH} - metadata.keys():
            raise ValueError(
                f"this is not the metadata of Triton 3.6 or later: it has no {missing}"
            )
        self._metadata = dict(metadata)
        self._kernel = load(image)[metadata["name"]]
        if signature is not None:
            types = [kind for kind in signature.split(",") if kind.strip() not in ("", "constexpr")]
            if len(types) != (count := len(self._kernel.signature.params) - len(_SCRATCH)):
                raise ValueError(
                    f"{metadata['name']}: the signature lists {len(types)} parameters, and the "
                    f"image has {count}. Triton compiles None, and usually an int equal to 1, into "
                    "the kernel"
                )
            self._kernel = self._kernel.with_signature(",".join([*types, *["*i8"] * len(_SCRATCH)]))

    def __getitem__(self, grid: Dims) -> Callable[..., None]:
        return self.bind(grid)

    def bind(self, grid: Dims, *, stream: object = None) -> Callable[..., None]:
        """Return the function that launches this grid. It supplies the scratch parameters."""
        metadata = self._metadata
        ctas = metadata.get("num_ctas", 1)
        blocks = list(map(operator.index, grid if isinstance(grid, Sequence) else [grid]))
        blocks[:1] = [size * ctas for size in blocks[:1]]
        sizes = [metadata[name] * math.prod(blocks) for name in _SCRATCH]
        launch = self._kernel._bind(
            blocks,
            32 * metadata["num_warps"],
            metadata["shared"],
            stream,
            ctas if ctas > 1 else None,
            bool(metadata.get("launch_cooperative_grid")),
            bool(metadata.get("launch_pdl")),
            ctas > 1,
            0 if any(sizes) else len(_SCRATCH),
        )
        if not any(sizes):
            return launch
        count = len(self._kernel.signature.params) - len(_SCRATCH)

        def launch_with_scratch(*arguments: object) -> None:
            if len(arguments) != count:
                raise TypeError(
                    f"{metadata['name']}: takes {count} arguments, and was given {len(arguments)}"
                )
            # Its own for each launch, since two may run at once.
            launch(*arguments, *(Buffer(size) if size else None for size in sizes))

        return launch_with_scratch


def load_triton(
    image: Source,
    metadata: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    signature: str | None = None,
) -> TritonKernel:
    """Load a kernel that Triton compiled.

    Args:
        image: Its cubin or PTX.
        metadata: Its metadata, or the path of that JSON file. By default, the file beside `image`,
            as in Triton's cache.
        signature: The types of its run-time parameters, as in "*fp32, i32".
    """
    if metadata is None:
        if not isinstance(image, str | os.PathLike):
            raise TypeError("an image that is not a file needs its metadata")
        metadata = Path(image).with_suffix(".json")
    if isinstance(metadata, str | os.PathLike):
        return TritonKernel(image, json.loads(Path(metadata).read_bytes()), signature)
    return TritonKernel(image, getattr(metadata, "_asdict", lambda: metadata)(), signature)
