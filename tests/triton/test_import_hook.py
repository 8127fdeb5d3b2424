"""Triton is switched over as soon as it is imported, whoever finds it and however it is loaded."""

import textwrap
import zipfile

import pytest

import triton_copies
from harness import run

PRELUDE = """
import importlib, importlib.util, kernlaunch, sys
from importlib.machinery import PathFinder, SourceFileLoader
from harness import report

def behind_ours(finder):
    sys.meta_path.insert(1, finder)

def ahead_of_ours(finder):
    sys.meta_path.insert(0, finder)

class Wrapping:
    def __init__(self, wrap):
        self.wrap = wrap
    def find_spec(self, name, path=None, target=None):
        if name == "triton":
            spec = PathFinder.find_spec(name, path)
            spec.loader = self.wrap(spec.loader)
            return spec

class ReadOnly:
    __slots__ = ("inner",)
    def __init__(self, inner):
        self.inner = inner
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        self.inner.exec_module(module)

class AskingAll:
    def find_spec(self, name, path=None, target=None):
        others = [f for f in sys.meta_path if f is not self and name == "triton"]
        return next(filter(None, (f.find_spec(name, path, target) for f in others)), None)

def import_lazily():
    spec = importlib.util.find_spec("triton")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules["triton"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert "triton.runtime" not in sys.modules
"""

EPILOGUE = """
import triton
triton.jit
assert "kernlaunch" not in type(triton.__loader__).__module__
assert triton.__spec__.loader is triton.__loader__
assert type(triton.__spec__) is importlib.machinery.ModuleSpec
from kernlaunch._triton import layers
report([kernlaunch.is_active(), all(map(layers.is_in_place, layers.LAYERS))])
"""

CASES = {
    "a read-only loader": "behind_ours(Wrapping(ReadOnly))",
    "a loader that is a class, and loads others too": """
        class Loader:
            create_module = staticmethod(lambda spec: None)
            def exec_module(module):
                SourceFileLoader("triton", module.__file__).exec_module(module)
        behind_ours(Wrapping(lambda _: Loader))
        importlib.util.find_spec("triton")
        assert Loader.exec_module.__module__ == "__main__"
        """,
    "a loader with only load_module": """
        class Legacy:
            def __init__(self, inner):
                self.load_module = inner.load_module
        behind_ours(Wrapping(Legacy))
        """,
    "a finder with no find_spec": """
        class Legacy:
            def find_module(self, name, path=None):
                return None
        behind_ours(Legacy())
        """,
    "a later finder that asks all the others": "behind_ours(AskingAll())",
    "an earlier finder that asks all the others": "ahead_of_ours(AskingAll())",
    "an earlier finder that finds Triton itself": "ahead_of_ours(Wrapping(ReadOnly))",
    "ours last, with all else imported": """
        import subprocess
        code = "import sys, triton; print(*[m for m in sys.modules if 'triton' not in m])"
        for name in subprocess.check_output([sys.executable, "-c", code], text=True).split():
            importlib.import_module(name)
        sys.meta_path.append(sys.meta_path.pop(0))
        """,
    "a look before the import": """
        import pkgutil
        assert isinstance(importlib.util.find_spec("triton").loader, SourceFileLoader)
        assert importlib.util.find_spec("triton").loader.get_source("triton")
        assert "triton" not in sys.modules
        """,
    "a lazy loader": "import_lazily()",
    "install() once it is lazy": "kernlaunch.uninstall(); import_lazily(); kernlaunch.install()",
    "install() in the middle of the import": """
        kernlaunch.uninstall()
        class Installing:
            def find_spec(self, name, path=None, target=None):
                if name == "triton.compiler":
                    kernlaunch.install()
        ahead_of_ours(Installing())
        """,
    "a reload": "import triton; importlib.reload(triton)",
}


def run_with(code, **options):
    return run("-c", PRELUDE + textwrap.dedent(code) + EPILOGUE, **options)


@pytest.mark.parametrize("case", CASES)
def test_kernlaunch_is_on_with(case):
    result = run_with(CASES[case])
    assert result.value == [True, True]
    assert "kernlaunch " not in result.process.stderr


def test_triton_is_served_from_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "triton.zip", "w") as archive:
        for path in triton_copies.INSTALLED.rglob("*"):
            if path.suffix in (".py", ".c") or path.is_dir():
                archive.write(path, path.relative_to(triton_copies.INSTALLED.parent))
    code = f"""
    sys.path.insert(0, {str(tmp_path / "triton.zip")!r})
    class Extension:  # No extension module can be loaded from a zip file.
        def find_spec(self, name, path=None, target=None):
            if name == "triton._C":
                return PathFinder.find_spec(name, [{str(triton_copies.INSTALLED)!r}])
            if name == "triton._C.libtriton":
                return PathFinder.find_spec(name, [{str(triton_copies.INSTALLED / "_C")!r}])
    behind_ours(Extension())
    import triton
    assert "triton.zip" in triton.__file__
    """
    assert run_with(code).value == [True, True]


def test_a_second_copy_of_tritons_modules_is_left_to_stock():
    code = """
    import triton
    importlib.reload(sys.modules["triton.backends.nvidia.driver"])
    importlib.reload(triton)
    """
    result = run_with(code)
    assert result.value == [False, False]
    assert result.process.stderr.count("loaded a second time") == 1


def test_an_import_that_fails_raises_its_own_error_and_the_next_is_served():
    code = """
    class Failing(ReadOnly):
        def exec_module(self, module):
            raise ZeroDivisionError
    behind_ours(finder := Wrapping(Failing))
    try:
        import triton
    except ZeroDivisionError:
        sys.meta_path.remove(finder)
    """
    assert run_with(code).value == [True, True]


def test_one_import_installs_once():
    code = """
    from kernlaunch._triton import patch
    calls, apply = [], patch.apply
    patch.apply = lambda: calls.append(1) or apply()
    import triton
    assert len(calls) == 1
    """
    assert run_with(code).value == [True, True]
