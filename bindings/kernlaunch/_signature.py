"""What the native readers say of a kernel."""

from typing import NamedTuple, TypeAlias

from kernlaunch import _native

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
