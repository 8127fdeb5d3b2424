"""Running a cubin that Triton compiled, on a host that has no Triton."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernlaunch import _native, _triton_types
from kernlaunch._images import Source, is_path
from kernlaunch._modules import Dims, load
from kernlaunch._triton.spec import Spec

_SCRATCH = ("global_scratch_size", "profile_scratch_size")


def _check_metadata(metadata: object) -> None:
    if not isinstance(metadata, Mapping):
        raise ValueError(f"Triton's metadata is a mapping, and this is a {type(metadata).__name__}")
    if missing := {"name", "num_warps", "shared", *_SCRATCH} - metadata.keys():
        raise ValueError(f"this is not the metadata of Triton 3.6 or later: it has no {missing}")
    for field in ("num_warps", "num_ctas", "shared", *_SCRATCH):
        if not isinstance(value := metadata.get(field, 1), int) or value < 0:
            raise ValueError(f"the metadata's {field} is {value!r}, and must be a count")


def _read_metadata(path: Path) -> Any:
    try:
        metadata = json.loads(path.read_bytes())
        _check_metadata(metadata)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path}: this is not JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return metadata


def _parameter_types(
    name: str, count: int, signature: str | None, files: Sequence[Path]
) -> list[str]:
    types = ["_"] * count
    if signature is not None:
        types = [k for k in map(str.strip, signature.split(",")) if k not in ("", "constexpr")]
    if len(types) != count:
        raise ValueError(
            f"{name}: the signature lists {len(types)} parameters, and the image has {count}. "
            "Triton compiles None, and usually an int equal to 1, into the kernel"
        )
    if (found := _triton_types.read_beside(files, name)) is None:
        return types
    path, compiled = found
    if len(compiled) != count:
        raise ValueError(f"{path}: {name} has {len(compiled)} parameters, and {count} in the image")
    for index, pair in enumerate(zip(types, compiled, strict=True)):
        if (combined := _triton_types.combine(*pair)) is None:
            raise ValueError(
                f"{name}: the signature's parameter {index} is {pair[0]}, and {pair[1]} in {path}"
            )
        types[index] = combined
    return types


class TritonKernel:
    """`kernel[grid](*arguments)` launches it. The grid counts Triton's programs."""

    def __init__(
        self,
        image: Source,
        metadata: Mapping[str, Any],
        signature: str | None,
        files: Sequence[Path] = (),
    ) -> None:
        _check_metadata(metadata)
        self._spec = Spec(metadata["name"]).with_metadata(metadata)
        kernel = load(image)[metadata["name"]]
        count = len(kernel.signature.params) - len(_SCRATCH)
        types = _parameter_types(metadata["name"], count, signature, files)
        self._kernel = kernel.with_signature(",".join([*types, *["*void"] * len(_SCRATCH)]))

    def __getitem__(self, grid: Dims) -> Callable[..., None]:
        return self.bind(grid)

    def bind(self, grid: Dims, *, stream: object = None) -> Callable[..., None]:
        """Return the function that launches this grid. It supplies the scratch parameters."""
        return _native.bind_triton_kernel(self._kernel, self._spec, grid, stream)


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
        signature: The types of its run-time parameters, as in "*fp32, i32". By default, those in
            the .ttgir or .ttir file beside `image` or `metadata`.
    """
    files = [Path(image)] if is_path(image) else []
    if metadata is None:
        if not files:
            raise TypeError("an image that is not a file needs its metadata")
        metadata = files[0].with_suffix(".json")
    if isinstance(metadata, str | os.PathLike):
        files.append(Path(metadata))
        return TritonKernel(image, _read_metadata(files[-1]), signature, files)
    return TritonKernel(image, getattr(metadata, "_asdict", lambda: metadata)(), signature, files)
