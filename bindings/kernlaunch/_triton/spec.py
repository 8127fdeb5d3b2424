"""Everything that a native launcher is built from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kernlaunch import _native

#: Stock's launcher raises without one of these.
REQUIRED_METADATA = (
    "launch_cooperative_grid",
    "launch_pdl",
    "global_scratch_size",
    "global_scratch_align",
    "profile_scratch_size",
    "profile_scratch_align",
)
#: It does without the rest, as each call brings the last three in its packed metadata.
METADATA = (*REQUIRED_METADATA, "tensordesc_meta", "num_warps", "num_ctas", "shared")


class Spec(NamedTuple):
    """Fields that Triton's kernel metadata also has are named as it names them."""

    name: str
    labels: tuple[object, ...] = ()
    types: tuple[Any, ...] = ()
    tensordesc_meta: list[dict[str, Any]] | None = None
    num_warps: int = 4
    num_ctas: int = 1
    shared: int = 0
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    global_scratch_size: int = 0
    global_scratch_align: int = 1
    profile_scratch_size: int = 0
    profile_scratch_align: int = 1
    allows_oversized_shared: bool = False
    #: Otherwise trailing constexprs may be left out, and surplus values are ignored.
    exact_count: bool = True
    is_given_scratch: bool = False

    def with_metadata(self, metadata: Mapping[str, Any]) -> "Spec":
        return self._replace(**{field: metadata[field] for field in METADATA if field in metadata})

    def build(self) -> _native.Launcher:
        launcher = _native.Launcher()
        launcher._build(self)
        return launcher

    def with_explicit_scratch(self, cooperative: object, pdl: object) -> "Spec":
        """Return the form in which the caller passes both scratch buffers after the arguments."""
        return self._replace(
            launch_cooperative_grid=bool(cooperative),
            launch_pdl=bool(pdl),
            global_scratch_size=0,
            profile_scratch_size=0,
            is_given_scratch=True,
        )
