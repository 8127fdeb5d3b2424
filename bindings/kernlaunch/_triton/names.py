from typing import Any

import triton


def compiled_name(source: Any, metadata: Any) -> str:
    """Return the name under which a compiled kernel is counted. One from IR has no function."""
    return str(getattr(getattr(source, "fn", None), "__name__", None) or metadata.name)


def kernel_name(kernel: Any) -> str:
    """Return the name of the function that was compiled, or is under any stack of wrappers."""
    if isinstance(kernel, triton.compiler.CompiledKernel):
        return compiled_name(getattr(kernel, "src", None), kernel)
    for _ in range(100):  # `fn` can lead in a circle.
        if isinstance(kernel, triton.JITFunction) or not hasattr(kernel, "fn"):
            break
        kernel = kernel.fn
    return str(getattr(kernel, "__name__", type(kernel).__name__))
