"""Everything that a native launcher is built from."""

from typing import Any, NamedTuple

from kernlaunch import _native


class Spec(NamedTuple):
    """Fields that Triton's kernel metadata also has are named as it names them."""

    name: str
    labels: tuple[object, ...]
    types: tuple[Any, ...]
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
    #: Otherwise trailing constexprs may be left out, and surplus values are ignored.
    exact_count: bool = True
    is_given_scratch: bool = False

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
