"""The Triton releases that kernlaunch knows, and every way in which they differ."""

import sys
from typing import NamedTuple


class Knob(NamedTuple):
    """`triton.knobs.<group>.<name>`, which `JITFunction.run` adds to each call as an option."""

    group: str
    name: str
    #: For one that Triton reads from the environment each time: the instrumentation mode in which
    #: it changes the compiled code.
    environment_mode: str | None = None


class Release(NamedTuple):
    """The last two fields follow from the code of the layers that they name, and the rest from the
    launcher's."""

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
    #: Profile scratch comes from the driver object when no allocator is set.
    default_profile_scratch: bool = False
    #: Driver selection: it launches without torch.
    torch_free: bool = False
    #: JIT dispatch: the options that `run` adds, in its order.
    injected_options: tuple[Knob, ...] = (
        Knob("runtime", "debug"),
        Knob("compilation", "instrumentation_mode"),
    )


_3_6 = Release()
_3_7 = _3_6._replace(
    generic_launch=True,
    tf32_descriptors=True,
    passes_doubled_fp4_shape=False,
    small_tensor_workaround=True,
    narrow_unsigned_takes_index=False,
    uint64_takes_index=False,
    im2col_takes_box=True,
)
_3_8 = _3_7._replace(
    im2col_takes_box=False,
    oversized_shared=True,
    unloads_modules=True,
    torch_free=True,
    default_profile_scratch=True,
)
_3_9 = _3_8._replace(
    injected_options=(
        *_3_8.injected_options,
        Knob("compilation", "fpsan_homomorphic_casts", "fpsan"),
    )
)

#: Oldest first. fingerprints.json has each under the same name.
RELEASES = {"3.6.0": _3_6, "3.7.0": _3_7, "3.7.1": _3_7, "3.8.0": _3_8, "3.9.0": _3_9}
