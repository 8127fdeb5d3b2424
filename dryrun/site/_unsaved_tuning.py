"""Keeps a dry run's made-up timings out of the caches that real runs read.

The functions that save them are replaced, so it does not matter where a cache is or who chose the
place. Compiled kernels are still saved, and real tuning results are still read.

Inductor's FX graph and AOTAutograd caches, and Helion's, are left alone. Their keys hold the
device's name, "kernlaunch dry run sm_NN", so no real run finds what a dry run put there.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def _do_nothing(_: Any) -> Callable[..., None]:
    return lambda *args, **kwargs: None


def _read_only_manager(get_cache_manager: Any) -> Callable[..., Any]:
    """The manager may be Triton's file or remote one, or the user's own."""

    class ReadOnly:
        def __init__(self, manager: Any) -> None:
            self._manager = manager

        def __getattr__(self, name: str) -> Any:
            return getattr(self._manager, name)

        def put(self, *args: Any, **kwargs: Any) -> None:
            pass

    return lambda key: ReadOnly(get_cache_manager(key))


def _all_but_timings(put: Any) -> Callable[..., Any]:
    """For libraries with a copy of Triton's autotuner, such as QuACK."""

    def replacement(self: Any, data: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        if filename.endswith(".autotune.json"):
            return None
        return put(self, data, filename, *args, **kwargs)

    return replacement


def _temporary_database(initialize: Any) -> Callable[..., None]:
    """FlagGems reads each result back from its database, so it needs one to write to."""

    def replacement(self: Any, db_url: str, *args: Any, **kwargs: Any) -> None:
        import tempfile

        self._dry_run_folder = tempfile.TemporaryDirectory(prefix="kernlaunch-")
        initialize(self, f"sqlite:///{self._dry_run_folder.name}/tuned.db", *args, **kwargs)

    return replacement


# For each module, a function in it and what makes that function's replacement.
_REPLACED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "triton.runtime.autotuner": ("get_cache_manager", _read_only_manager),
    "triton.runtime.cache": ("FileCacheManager.put", _all_but_timings),
    # best_config files, their bundles, and torch.compiler.save_cache_artifacts().
    "torch._inductor.runtime.autotune_cache": ("AutotuneCache.save", _do_nothing),
    # max-autotune and pad_mm.
    "torch._inductor.codecache": ("CacheBase.update_local_cache", _do_nothing),
    "torch._inductor.remote_cache": ("RemoteCache.put", _do_nothing),
    # pad_mm again, where its optional memoizer is switched on.
    "torch._inductor.runtime.caching.config": ("IS_CACHING_MODULE_ENABLED", _do_nothing),
    # caching_precompile, which takes any GPU of the same architecture and size for this one.
    "torch._dynamo.package": ("DiskDynamoCache.write", _do_nothing),
    "flag_gems.utils.models.sql": ("SQLPersistantModel.__init__", _temporary_database),
}


def _replace(module: ModuleType) -> None:
    import ctypes
    import functools

    # A dry run's child inherits PYTHONPATH even where it is started on the real driver.
    if not hasattr(ctypes.CDLL(None), "kernlaunchDryRunLaunches"):
        return
    path, make_replacement = _REPLACED[module.__name__]
    *owners, name = path.split(".")
    try:
        owner = functools.reduce(getattr, owners, module)
        original = getattr(owner, name)
    except AttributeError:
        print(
            f"kernlaunch dry run: {module.__name__} has no {path}, so it may save made-up timings. "
            "Give this run a cache folder of its own.",
            file=sys.stderr,
        )
        return
    # Inductor pickles a bound `save`, which goes by its name.
    setattr(owner, name, functools.wraps(original)(make_replacement(original)))


def install() -> None:
    # By its path, since the interpreter may not have kernlaunch, or may be running without it.
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_import_hook.py")
    hooks: Any = type(sys)("_import_hook")
    SourceFileLoader(hooks.__name__, path).exec_module(hooks)

    def watch(name: str) -> None:
        hooks.ImportHook(name, lambda: _replace(sys.modules[name])).start()

    for name in _REPLACED:
        watch(name)
