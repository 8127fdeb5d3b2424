"""Runs probes in turn, and writes a line of JSON for each to a pipe.

It ends early, with status 0, when a probe may have left CUDA unfit for the next.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import probe_capture
import probe_contexts
import probe_graphs
import probe_launches
import probe_memory

from gpu import Gpu, Unavailable

_FOUND = [
    function
    for module in (probe_launches, probe_memory, probe_graphs, probe_capture, probe_contexts)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__ and not name.startswith("_")
]
# Those that need a new process after them come last, in case time runs out.
PROBES: dict[str, Callable[[Gpu], Any]] = {
    function.__name__: function for function in sorted(_FOUND, key=lambda f: hasattr(f, "spoils"))
}


def _serve(pipe: int, names: list[str]) -> None:
    def send(message: dict[str, Any]) -> None:
        os.write(pipe, f"{json.dumps(message)}\n".encode())

    try:
        gpu = Gpu()
    except Exception as error:
        return send({"error": str(error)})
    send(gpu.describe())
    for name in names:
        try:
            result = {"answer": PROBES[name](gpu)}
        except Unavailable as reason:
            result = {"skipped": str(reason)}
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        # Before the result is sent, so that a crash here is laid to this probe and not the next.
        is_fit = "error" not in result and not hasattr(PROBES[name], "spoils") and gpu.reset()
        send(result)
        if not is_fit:
            return None
    return None


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2:])
    os._exit(0)  # A driver that a probe has upset may hang or crash in its finalisers.
