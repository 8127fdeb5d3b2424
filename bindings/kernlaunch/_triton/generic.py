"""The low-level launch functions of Triton 3.7 and later.

Stock's own launcher class runs on these, for the sanitizer and for programs that subclass it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from kernlaunch import _native
from kernlaunch._triton import stock
from kernlaunch._triton.spec import Spec

_CONSTEXPR, _KERNEL, _TUPLE = range(3)


class KernelArg(NamedTuple):
    nested_tuple: Any
    type: int = _CONSTEXPR


MODULE_ATTRIBUTES = {
    "PyKernelArg": KernelArg,
    "ARG_CONSTEXPR": _CONSTEXPR,
    "ARG_KERNEL": _KERNEL,
    "ARG_TUPLE": _TUPLE,
}


@lru_cache(maxsize=1024)
def _launcher(signature: bytes, cooperative: bool, pdl: bool) -> _native.Launcher:
    types = tuple(signature.decode().splitlines())
    labels, oversized = tuple(range(len(types))), stock.RELEASE.oversized_shared
    spec = Spec("utils.launch", labels, types, allows_oversized_shared=oversized)
    return spec.with_explicit_scratch(cooperative, pdl).build()


def build_signature_metadata(types: Iterable[str], /) -> bytes:
    signature = "\n".join(types).encode()
    _launcher(signature, False, False)  # Refuses an unknown type now.
    return signature


def _flatten(annotations: Sequence[KernelArg], args: Sequence[Any]) -> Iterator[Any]:
    # Stock never reads a constexpr or a surplus value, so trailing constexprs may be left out.
    if any(annotation.type != _CONSTEXPR for annotation in annotations[len(args) :]):
        raise TypeError(f"utils.launch: takes {len(annotations)} values, and was given {len(args)}")
    for annotation, arg in zip(annotations, args, strict=False):
        if annotation.type == _TUPLE:
            yield from _flatten(annotation.nested_tuple, arg)
        elif annotation.type == _KERNEL:
            yield arg


def launch(*call: Any) -> None:
    where, (cooperative, pdl), metadata_and_hooks = call[:5], call[5:7], call[7:11]
    *scratch, annotations, signature, args = call[11:]
    launcher = _launcher(bytes(signature), bool(cooperative), bool(pdl))
    launcher(*where, *metadata_and_hooks, *_flatten(annotations, args), *scratch)
