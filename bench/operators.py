"""Operators of liger-kernel, fla-core, FlagGems and Helion, called as a model calls them.

None reads a device result on the host, so all of them run on the dry-run driver. Each entry of
OPERATORS makes its inputs, and returns the step that is repeated.
"""

import importlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

Step = Callable[[], object]

TOKENS, WIDTH = 64, 512
HEADS, HEAD = 4, 64

# FlagGems keeps its generated code and what it has tuned. Each process starts with none.
_FLAG_GEMS_CACHE = tempfile.TemporaryDirectory()
os.environ["FLAGGEMS_CACHE_DIR"] = _FLAG_GEMS_CACHE.name
os.environ["GEMS_VENDOR"] = "nvidia"  # Otherwise it asks nvidia-smi.


def tensor(*shape: int, dtype: torch.dtype = torch.bfloat16, grad: bool = True) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cuda", requires_grad=grad)


def rows() -> torch.Tensor:
    return tensor(TOKENS, WIDTH)


def weight() -> torch.Tensor:
    return tensor(WIDTH)


def heads(count: int, tokens: int = TOKENS) -> list[torch.Tensor]:
    return [tensor(1, tokens, HEADS, HEAD) for _ in range(count)]


def gates(tokens: int = TOKENS) -> torch.Tensor:
    return tensor(1, tokens, HEADS, dtype=torch.float32)


def _find(path: str) -> Any:
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def training(path: str, inputs: Callable[[], list[Any]], **options: Any) -> Step:
    """Forward, then backward on autograd's thread."""
    function, arguments = _find(path), inputs()
    leaves = [a for a in arguments if isinstance(a, torch.Tensor) and a.requires_grad]

    def step() -> object:
        result = function(*arguments, **options)
        outputs = [r for r in (result if isinstance(result, tuple) else [result]) if r is not None]
        return torch.autograd.grad(outputs, leaves, list(map(torch.empty_like, outputs)))

    return step


def decoding(path: str, inputs: Callable[[], dict[str, Any]]) -> Step:
    """One token, from a recurrent state and with no gradients."""
    function = _find(path)
    arguments = dict(zip("qkv", heads(3, 1), strict=True)) | inputs()
    arguments["initial_state"] = tensor(1, HEADS, HEAD, HEAD, dtype=torch.float32)
    arguments = {name: value.detach() for name, value in arguments.items()}
    return partial(function, **arguments, output_final_state=True)


def inference(path: str, inputs: Callable[[], list[Any]]) -> Step:
    arguments = [a.detach() if isinstance(a, torch.Tensor) else a for a in inputs()]
    return partial(_find(path), *arguments)


def _rope() -> list[Any]:
    angles = [tensor(1, TOKENS, HEAD, grad=False) for _ in range(2)]
    return [tensor(1, HEADS, TOKENS, HEAD), tensor(1, HEADS, TOKENS, HEAD), *angles]


def _target() -> list[Any]:
    return [rows(), tensor(TOKENS, WIDTH, grad=False)]


_LIGER = {
    "rms_norm": lambda: [rows(), weight(), 1e-6],
    "layer_norm": lambda: [rows(), weight(), weight(), 1e-6],
    "fused_add_rms_norm": lambda: [rows(), rows(), weight(), 1e-6],
    "group_norm": lambda: [tensor(2, 8, WIDTH), tensor(8), tensor(8), 8, 2, 1e-6],
    "poly_norm": lambda: [rows(), tensor(3), tensor()],
    "dyt": lambda: [rows(), tensor(1), weight(), weight()],
    "swiglu": lambda: [rows(), rows()],
    "geglu": lambda: [rows(), rows()],
    "relu_squared": lambda: [rows()],
    "softmax": lambda: [rows()],
    "rope": _rope,
    "kl_div": _target,
    "tvd": _target,
}
_FLA = {
    "modules.norm.l2norm.l2norm": lambda: [rows()],
    "modules.norm.layernorm.rms_norm": lambda: [rows(), weight(), None],
    "modules.activations.swiglu": lambda: [rows(), rows()],
    "modules.token_shift.token_shift": lambda: [tensor(1, TOKENS, WIDTH)],
    "ops.gla.fused_recurrent_gla": lambda: heads(4),
    "ops.delta_rule.fused_recurrent_delta_rule": lambda: [*heads(3), gates()],
    "ops.hgrn.fused_recurrent_hgrn": lambda: [tensor(1, TOKENS, WIDTH) for _ in range(2)],
    "ops.retention.chunk_retention": lambda: heads(3),
}
_FLA_DECODE = {
    "gla": lambda: {"gk": heads(1, 1)[0]},
    "simple_gla": lambda: {"g": gates(1)},
    "delta_rule": lambda: {"beta": gates(1)},
    "gated_delta_rule": lambda: {"g": gates(1), "beta": gates(1)},
    "kda": lambda: {"g": heads(1, 1)[0], "beta": gates(1)},
}
_FLAG_GEMS_POINTWISE = {
    "add": lambda: [rows(), weight()],
    "gelu": lambda: [rows()],
    "silu_and_mul": lambda: [rows(), rows()],
}
_FLAG_GEMS = {
    "sum": lambda: [rows()],
    "cumsum": lambda: [rows(), 1],
    "softmax": lambda: [rows(), 1],
    "rms_norm": lambda: [rows(), [WIDTH], weight()],
    "layer_norm": lambda: [rows(), [WIDTH], weight(), weight()],
    "embedding": lambda: [rows(), tensor(8, dtype=torch.int64, grad=False)],
    "mv": lambda: [rows(), weight()],
}
_HELION = {
    "static_add": lambda: [rows(), rows()],
    "dynamic_softmax": lambda: [rows(), 0.125],
    "descriptor_matmul": lambda: [rows(), tensor(WIDTH, WIDTH)],
    "persistent_matmul": lambda: [rows(), tensor(WIDTH, WIDTH)],
}

OPERATORS: dict[str, Callable[[], Step]] = {
    **{
        f"Liger {name}": partial(training, f"liger_kernel.transformers.functional.liger_{name}", f)
        for name, f in _LIGER.items()
    },
    **{f"FLA {p.split('.')[-1]}": partial(training, f"fla.{p}", f) for p, f in _FLA.items()},
    **{
        f"FLA {name}, decode": partial(decoding, f"fla.ops.{name}.fused_recurrent_{name}", f)
        for name, f in _FLA_DECODE.items()
    },
    **{
        f"Pointwise FlagGems {name}": partial(inference, f"flag_gems.{name}", f)
        for name, f in _FLAG_GEMS_POINTWISE.items()
    },
    **{f"FlagGems {n}": partial(inference, f"flag_gems.{n}", f) for n, f in _FLAG_GEMS.items()},
    **{f"Helion {n}": partial(inference, f"helion_kernels.{n}", f) for n, f in _HELION.items()},
}
