"""Helion kernels with fixed configs, since its autotuner reads results on the host."""

import helion
import helion.language as hl
import torch


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for tile in hl.tile(out.size()):
        out[tile] = x[tile] + y[tile]
    return out


def scaled_softmax(x: torch.Tensor, scale: float) -> torch.Tensor:
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        out[rows, :] = torch.softmax(x[rows, :] * scale, dim=1)
    return out


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
    for rows, columns in hl.tile(out.size()):
        total = hl.zeros([rows, columns], dtype=torch.float32)
        for inner in hl.tile(a.size(1)):
            total = torch.addmm(total, a[rows, inner], b[inner, columns])
        out[rows, columns] = total
    return out


def _kernel(function: object, static_shapes: bool = True, **config: object) -> helion.Kernel:
    return helion.kernel(function, config=helion.Config(**config), static_shapes=static_shapes)


static_add = _kernel(add, block_sizes=[16, 64])
dynamic_softmax = _kernel(scaled_softmax, static_shapes=False, block_sizes=[4])
descriptor_matmul = _kernel(matmul, block_sizes=[64, 64, 32], indexing="tensor_descriptor")
persistent_matmul = _kernel(matmul, block_sizes=[32, 32, 32], pid_type="persistent_blocked")
