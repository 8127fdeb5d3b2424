"""The Triton releases that kernlaunch knows, and every way in which they differ."""

import re
import sys
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Release:
    #: `utils.launch` exists, and a launcher's inner `launch` takes its arguments as one sequence.
    generic_launch: bool = False
    #: Descriptors have `round_f32_to_tf32`.
    tf32_descriptors: bool = False
    #: The kernel is given the doubled last dimension of a padded fp4 tensor.
    passes_doubled_fp4_shape: bool = True
    #: Tiled maps of small tensors have a bit cleared, on drivers that need it.
    small_tensor_workaround: bool = False
    #: bool, uint8, uint16 and uint32 parameters take objects with `__index__`, and not just ints.
    narrow_unsigned_takes_index: bool = True
    #: The same for uint64, which depends on CPython too.
    uint64_takes_index: bool = sys.version_info >= (3, 14)
    #: `fill_tma_descriptor_im2col` takes the channels and pixels as arguments of their own.
    im2col_takes_box: bool = False
    #: The driver's oversized shared memory mode is used where it exists.
    oversized_shared: bool = False
    #: Destroying a `CompiledKernel` unloads its module.
    unloads_modules: bool = False
    #: It launches without torch.
    torch_free: bool = False
    #: Profile scratch comes from the driver object when no allocator is set.
    default_profile_scratch: bool = False
    #: `JITFunction.run` adds the option `fpsan_homomorphic_casts`, a live environment knob.
    injects_fpsan: bool = False


_3_6 = Release()
_3_7 = replace(
    _3_6,
    generic_launch=True,
    tf32_descriptors=True,
    passes_doubled_fp4_shape=False,
    small_tensor_workaround=True,
    narrow_unsigned_takes_index=False,
    uint64_takes_index=False,
    im2col_takes_box=True,
)
_3_8 = replace(
    _3_7,
    im2col_takes_box=False,
    oversized_shared=True,
    unloads_modules=True,
    torch_free=True,
    default_profile_scratch=True,
)
_3_9 = replace(_3_8, injects_fpsan=True)

RELEASES = {"3.6": _3_6, "3.7": _3_7, "3.8": _3_8, "3.9": _3_9}


def find(version: str) -> Release | None:
    """Return the release of this version. Forks, such as 3.7.4+fb, launch differently."""
    match = re.fullmatch(r"(\d+\.\d+)\.\d+(\+git[0-9a-f]+)?", version)
    return RELEASES.get(match[1]) if match else None


def current() -> Release:
    """Return the release of the Triton that has been imported, which must be a known one."""
    release = find(sys.modules["triton"].__version__)
    assert release is not None
    return release
