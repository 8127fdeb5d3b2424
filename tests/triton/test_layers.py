"""A layer whose Triton code is not proved steps back alone. A failed install leaves nothing."""

import py_compile
import re
import textwrap

import pytest

import triton_copies
from harness import PROGRAMS, run
from triton_copies import replacing, starting_with

PROGRAM = PROGRAMS / "every_layer.py"
LAUNCHER, DISPATCH = (
    {"launcher and utilities", "compiled[grid]"},
    {"JIT dispatch", "kernel[grid]", "compiled[grid]"},
)
EVERY_LAYER = (
    LAUNCHER
    | DISPATCH
    | {"driver selection", "hook chains", "kernel loading", "autotuner", "heuristics", "arithmetic"}
)

CLAMP = "runtime/jit.py", replacing("grid_0 = grid[0]", "grid_0 = min(grid[0], 4)")
OTHER_C = "backends/nvidia/driver.c", replacing("49152", "49153")


def vendors_version(text):
    return re.sub(r"__version__ = .*", "__version__ = '4.0.0a0+gitf797708c.nv26.7'", text)


def script(body):
    prelude = "import kernlaunch, sys\nfrom harness import report\n"
    return "-c", prelude + textwrap.dedent(body)


def grids(result):
    return [launch["grid"][0] for launch in result.launches]


def said(result):
    return [line for line in result.process.stderr.splitlines() if line.startswith("kernlaunch ")]


def test_a_run_that_clamps_the_grid_clamps_every_call(tmp_path):
    result = run(PROGRAM, env=triton_copies.make(tmp_path, CLAMP))
    assert grids(result)[:3] == [4, 4, 4]
    assert result.callers == {"kernlaunch"}
    assert set(result.value) == EVERY_LAYER - DISPATCH
    (line,) = said(result)
    assert "JITFunction.run in runtime/jit.py differs" in line


def test_another_driver_c_launches_under_native_dispatch(tmp_path):
    env = triton_copies.make(tmp_path, OTHER_C)
    result = run(PROGRAM, env=env)
    assert result.callers == {"stock"}
    assert result.without_callers() == run(PROGRAM, env=env, on=False).without_callers()
    assert set(result.value) == EVERY_LAYER - LAUNCHER
    assert result.stats["fill"]["fast_path"] == 7  # Nine calls, of two variants.
    assert len(said(result)) == 1


def test_each_smaller_layer_steps_back_to_its_changed_code(tmp_path):
    env = triton_copies.make(
        tmp_path,
        (
            "runtime/jit.py",
            starting_with("KernelInterface.__getitem__", "grid = (grid[0] + 1000,)"),
        ),
        (
            "compiler/compiler.py",
            starting_with("CompiledKernel.__getitem__", "grid = (grid[0] + 2000, 1, 1)"),
        ),
        (
            "runtime/autotuner.py",
            starting_with("Autotuner.run", "kwargs['grid'] = (kwargs['grid'][0] + 3000,)"),
        ),
        (
            "runtime/autotuner.py",
            starting_with("Heuristics.run", "kwargs['grid'] = (kwargs['grid'][0] + 4000,)"),
        ),
        ("__init__.py", starting_with("cdiv", "x += 20")),
        (
            "knobs.py",
            starting_with("HookChain.__call__", "len(args) == 1 and print('launch hooks')"),
        ),
    )
    result = run(PROGRAM, env=env)
    assert grids(result) == [1100] * 3 + [2015, 4004, 5002] * 3
    assert result.process.stdout.count("launch hooks") == 2 * len(result.launches)
    assert result.value == [
        "launcher and utilities",
        "driver selection",
        "kernel loading",
        "JIT dispatch",
    ]
    assert result.stats["fill"]["fast_path"] == 7  # Nine calls, of two variants.
    assert len(said(result)) == 1


def test_a_vendors_build_of_the_same_code_is_served_in_strict_mode(tmp_path):
    def pad(text):  # Changes the bytecode too, as a statement on a line of its own leaves a NOP.
        return starting_with("JITFunction.run", "'One docstring.'\n'And another.'")(text)

    env = triton_copies.make(tmp_path, ("__init__.py", vendors_version), ("runtime/jit.py", pad))
    result = run(PROGRAM, env={**env, "KERNLAUNCH_STRICT": "1"})
    assert result.callers == {"kernlaunch"}
    assert set(result.value) == EVERY_LAYER
    assert not said(result)


def test_strict_mode_raises_each_time_and_patches_nothing(tmp_path):
    code = """
    import pytest, triton
    nvidia = sys.modules["triton.backends.nvidia.driver"]
    launcher = nvidia.CudaLauncher
    for _ in range(2):
        with pytest.raises(kernlaunch.FallbackError, match="JITFunction.run in runtime/jit.py"):
            kernlaunch.install(strict=True, launcher_only=False)
        assert nvidia.CudaLauncher is launcher and not kernlaunch.is_active()
    kernlaunch.install(launcher_only=True)  # That copies nothing of dispatch.
    report(kernlaunch.is_active())
    """
    assert run(*script(code), on=False, env=triton_copies.make(tmp_path, CLAMP)).value


def test_with_neither_launcher_nor_dispatch_it_is_off_and_says_so_once(tmp_path):
    code = """
    import triton
    kernlaunch.install(); kernlaunch.uninstall(); kernlaunch.install()
    report([kernlaunch.is_active(), triton.runtime.Autotuner.run.__code__.co_filename])
    """
    result = run(*script(code), env=triton_copies.make(tmp_path, CLAMP, OTHER_C))
    assert result.value == [False, str(tmp_path / "triton/runtime/autotuner.py")]
    (line,) = said(result)
    assert re.search("is off.*driver.c differs.*JITFunction.run", line)


@pytest.mark.parametrize("source", ["as released", "deleted"])
def test_bytecode_that_its_source_does_not_prove_is_not_copied(source, tmp_path):
    env = triton_copies.make(tmp_path, CLAMP)
    path = tmp_path / "triton/runtime/jit.py"
    if source == "deleted":
        py_compile.compile(path, path.with_suffix(".pyc"))
        path.unlink()
    else:
        py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
        path.write_text((triton_copies.INSTALLED / "runtime/jit.py").read_text())
    result = run(PROGRAM, env=env)
    assert grids(result)[:3] == [4, 4, 4]
    assert result.callers == {"kernlaunch"}
    (line,) = said(result)
    assert ("no source of Triton's runtime/jit.py" if source == "deleted" else "in memory") in line


def test_functions_that_were_changed_in_memory_are_still_called():
    code = """
    import inspect, textwrap, triton
    from programs.every_layer import launch, layers_in_place
    jit, nvidia = sys.modules["triton.runtime.jit"], sys.modules["triton.backends.nvidia.driver"]

    text = textwrap.dedent(inspect.getsource(jit.KernelInterface.__getitem__))
    exec(text.replace("grid=grid", "grid=(grid[0] + 1000,)"), vars(jit), scope := {})
    jit.KernelInterface.__getitem__.__code__ = scope["__getitem__"].__code__

    call = nvidia.CudaLauncher.__call__
    nvidia.CudaLauncher.__call__ = lambda self, x, *rest: call(self, x + 2000, *rest)

    class Proxy:  # As wrapt makes them: it answers every question as the function would.
        __class__ = type(call)
        fn = staticmethod(triton.runtime.Heuristics.run)
        def __getattr__(self, name):
            return getattr(self.fn, name)
        def __get__(self, owner, _):
            return lambda *args, grid, **rest: self.fn(owner, *args, grid=(7,), **rest)
    triton.runtime.Heuristics.run = Proxy()

    chains, chain = [], triton.knobs.HookChain.__call__
    triton.knobs.HookChain.__call__ = lambda *args: chains.append(len(args)) or chain(*args)

    kernlaunch.install()
    launch()
    report([chains.count(2), "JIT dispatch" in layers_in_place()])
    """
    result = run(*script(code), on=False)
    assert grids(result) == [3100] * 3 + [2005, 3004, 2007] * 3
    assert result.value == [2 * len(result.launches), True]


def test_a_launcher_function_that_is_patched_after_install_is_called():
    code = """
    from scenarios.descriptors import copy_tile, describe, zeros
    nvidia = sys.modules["triton.backends.nvidia.driver"]
    seen, original = [], nvidia.make_tensordesc_arg
    nvidia.make_tensordesc_arg = lambda *args: seen.append(1) or original(*args)
    for _ in range(3):
        copy_tile[(1,)](*[describe(zeros(32, 64), [32, 64])] * 2, 32)
    report(len(seen))
    """
    result = run(*script(code))
    assert result.value == 6
    (line,) = said(result)
    assert "patched make_tensordesc_arg" in line


def test_a_layer_can_step_back_while_kernels_are_warm():
    code = """
    import pytest, triton
    from kernlaunch._triton import layers, pieces
    from programs.every_layer import launch, layers_in_place
    kept = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kwargs: kept(*args, **kwargs)
    launch()
    fast = kernlaunch.stats()["fill"]["fast_path"]
    for _ in range(2):
        layers.step_back(pieces.DISPATCH, "the test says so")
        kernlaunch.install()
        launch()
    assert kernlaunch.stats()["fill"]["fast_path"] == fast > 0
    report(layers_in_place())
    with pytest.raises(kernlaunch.FallbackError, match="the test says so"):
        kernlaunch.install(strict=True)
    """
    result = run(*script(code))
    assert set(result.value) == EVERY_LAYER - DISPATCH
    assert len(result.launches) == 36
    assert len(said(result)) == 1


@pytest.mark.parametrize("mode", ["cold", "warm"])
def test_a_failure_at_any_step_of_installing_leaves_nothing_patched(mode):
    result = run(PROGRAMS / "failing_install.py", mode, on=False)
    assert result.value > 30
    assert [launch["caller"].startswith("_native") for launch in result.launches[-24:]] == [
        False
    ] * 12 + [True] * 12


@pytest.mark.parametrize("strict", [False, True])
def test_import_triton_survives_a_broken_install_unless_strict(strict):
    code = """
    sys.modules["kernlaunch._triton.dispatch"] = None
    try:
        import triton
    except kernlaunch.FallbackError:
        triton = None
    report([bool(triton), sys.modules["triton.backends.nvidia.driver"].CudaUtils.__module__])
    """
    result = run(*script(code), env={"KERNLAUNCH_STRICT": str(int(strict))})
    assert result.value == [not strict, "triton.backends.nvidia.driver"]
    assert len(said(result)) == (not strict)


def test_released_code_is_proved_without_parsing_or_writing(tmp_path):
    code = """
    import triton
    from kernlaunch._triton import pieces, proof
    events = []
    def note(event, args):
        if event in ("compile", "import") or (event == "open" and "r" not in args[1]):
            events.append(str(args[0])[:80])
    sys.addaudithook(note)
    report([[proof.objection(layer) for layer in pieces.LAYERS], list(events)])
    """
    env = triton_copies.make(tmp_path, ("__init__.py", vendors_version))
    assert run(*script(code), on=False, env=env).value == [[None] * len(EVERY_LAYER), []]
