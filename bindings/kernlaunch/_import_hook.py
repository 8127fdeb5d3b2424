"""Calling a function as soon as a package has been imported, whoever finds and loads it.

With KERNLAUNCH=1 this runs at the start of every interpreter, so it imports next to nothing.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Loader:
    """Stands in for a loader until the module runs. The real one may be shared or read-only."""

    def __init__(self, spec: ModuleSpec, hook: ImportHook) -> None:
        self._kernlaunch = spec, spec.loader, hook

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Those who only look for the package, or at its files, may ask what the loader is."""
        return type(self._kernlaunch[1])

    def __getattr__(self, name: str) -> Any:
        spec, loader, hook = object.__getattribute__(self, "_kernlaunch")
        method = getattr(loader, name)
        if name not in ("exec_module", "load_module"):
            return method

        def load(module_or_name: Any) -> Any:
            if spec.loader is self:
                spec.loader = loader
            if getattr(module_or_name, "__loader__", None) is self:
                module_or_name.__loader__ = loader
            return hook.run(method, module_or_name)

        return load


class ImportHook:
    """A finder that finds nothing itself."""

    def __init__(self, package: str, on_import: Callable[[], None]) -> None:
        self._package = package
        self._on_import = on_import
        self._asking = False  # The import lock is held for as long as this is set.
        self._running = False
        self.is_on = False

    def start(self) -> None:
        """Call the function after each import of the package, and now if it has been imported."""
        self.is_on = True
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if (module := sys.modules.get(self._package)) is None or self._follow_import():
            return
        getattr(module, "__path__", None)  # Loads it, if it is lazy.
        self._on_import()

    def stop(self) -> None:
        self.is_on = False
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def run(self, load: Callable[[Any], Any], argument: object) -> Any:
        self._running = True
        try:
            result = load(argument)
            if self.is_on:
                self._on_import()
        finally:
            self._running = False
        return result

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._package:
            self._follow_import()
            return None
        if self._asking or not self.is_on:  # Another finder may ask all the others, as we do.
            return None
        self._asking = True
        try:
            spec = self._ask_later_finders(name, path, target)
        finally:
            self._asking = False
        if spec is not None and spec.loader is not None and not isinstance(spec.loader, _Loader):
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec

    def _ask_later_finders(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        finders: list[Any] = list(sys.meta_path)
        for finder in finders[finders.index(self) + 1 if self in finders else 0 :]:
            spec: ModuleSpec | None = None
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
            elif sys.version_info < (3, 12) and hasattr(finder, "find_module"):
                from importlib.util import spec_from_loader

                loader = finder.find_module(name, path)
                spec = None if loader is None else spec_from_loader(name, loader)
            if spec is not None:
                return spec
        return None

    def find_distributions(self, context: object = None) -> tuple[()]:
        """Every finder is asked this when Triton looks for its backends, wherever it stands."""
        self._follow_import()
        return ()

    def _follow_import(self) -> bool:
        """If the package is being imported, return True, and see that we hear when that ends.

        A finder ahead of this one may have found it, so that the loader is not ours.
        """
        if self._running:
            return True
        module = sys.modules.get(self._package)
        # An ordinary look at a lazy module would load it.
        names = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        spec: Any = names.get("__spec__")
        if not getattr(spec, "_initializing", False):
            return False
        if not hasattr(spec, "_kernlaunch_is_following"):
            spec.__class__ = self._reporting(type(spec))
        return True

    def _reporting(self, spec_class: type) -> type:
        """importlib's last step, whether the import failed or not, is to clear `_initializing`."""

        def __setattr__(spec: Any, name: str, value: object) -> None:
            spec_class.__setattr__(spec, name, value)  # type: ignore[call-arg]
            if name == "_initializing" and not value:
                spec.__class__ = spec_class
                if self.is_on and self._package in sys.modules:
                    self._on_import()

        members = {"__setattr__": __setattr__, "_kernlaunch_is_following": True}
        return type(spec_class.__name__, (spec_class,), members)
