"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess

import pytest

import kernlaunch
from harness import ROOT, command, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPT = "from scenarios.kernels import store, zeros\nstore[(1,)](zeros(1), 2.0)\n"


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, text in enumerate(re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S))
    ]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds the files that the examples name."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "kernel.cu").write_text("__global__ void kernel(int* out) { *out = 1; }")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def described(launch):
    """An address differs from run to run, so it stands as `*`. No example's number is as large."""
    values = [int.from_bytes(bytes.fromhex(param), "little") for param in launch["params"]]
    arguments = ", ".join("*" if value > 1 << 40 else hex(value) for value in values)
    return f"{launch['kernel']}<<<{launch['grid'][0]}, {launch['block'][0]}>>>({arguments})"


TWO = "0x40000000"  # As a float32.
# What each example launches, and a pattern for all that it prints. No kernel runs, so a buffer
# reads back as it was written.
PYTHON_EXAMPLES = {
    "README-0": ([f"saxpy<<<8, 128>>>(0x400, {TWO}, *, *)"], ""),
    "compile-0": ([f"_Z4fillIfEvPT_S0_<<<1, 1>>>(*, {TWO})"], ""),
    "profiling-0": ([f"saxpy<<<1, 32>>>(0x0, {TWO}, 0x0, 0x0)"], r"\[\('saxpy', [1-9][\d.]+\)\]\n"),
    "standalone-0": (
        [f"saxpy<<<1, 32>>>(0x2, {TWO}, *, *)"] * 2,
        re.escape("array('f', [10.0, 10.0])\n"),
    ),
    "standalone-1": ([], "4 4 integer None\n4 4 float32 None\n8 8 None None\n8 8 None None\n"),
    "triton-0": (
        [f"put<<<1, 128>>>(*, {TWO}, 0x0, 0x0)"] * 3,
        re.escape("put 3 2 {'compile': 1}\n"),
    ),
    "worker-0": (
        [f"put<<<1, 1>>>(*, {index:#x})" for index in (0, 1 << 40, 0)],
        re.escape(f"{bytearray(4)}\n" * 3),
    ),
}


@pytest.mark.parametrize("code", blocks("python"))
def test_python_example(code, folder, request):
    launches, printed = PYTHON_EXAMPLES[request.node.callspec.id]
    (folder / "example.py").write_text(code)
    result = run("example.py", on=False)
    assert "Traceback" not in result.process.stderr
    assert list(map(described, result.launches)) == launches
    assert re.fullmatch(printed, result.process.stdout), result.process.stdout
    for name in re.findall(r'save_\w+\("(.*?)"\)', code):
        assert "saxpy" in (folder / name).read_text()


def test_every_expected_example_is_found():
    assert {block.id for block in blocks("python")} == set(PYTHON_EXAMPLES)
    assert {line.split()[1] for line in COMMANDS} == set(COMMAND_EXAMPLES)
    assert blocks("c")


# A line that each command prints, and what the files that it writes must hold.
COMMAND_EXAMPLES = {
    "compile": (
        r"kernel\.sass",
        {"kernel.ptx": b".target sm_90a", "kernel.cubin": b"\x7fELF", "kernel.sass": b"STG"},
    ),
    "doctor": (r"ok +launch +compiled and launched a test kernel", {}),
    "fingerprints": (r" +JIT dispatch +as in \d.*", {}),
    "profile": (r" +0 .* 1 +[\d.]+ \w?s +store", {}),
    "run": (r" +1 +1 x 1 x 1 +128 +0 +store", {"launches.jsonl": b'"store"'}),
}
COMMANDS = [
    line.partition("#")[0].strip()
    for block in blocks("sh")
    for line in block.values[0].splitlines()
    if line.startswith("kernlaunch ") and line.split()[1] != "bench"  # It takes minutes.
]


@pytest.mark.parametrize("line", dict.fromkeys(COMMANDS))
def test_command_example(line, folder):
    arguments = shlex.split(line)[1:]
    if "--dry-run" in arguments:
        result = command(*arguments)
    else:
        result = run("-m", "kernlaunch", *arguments, on=False).process
    assert result.returncode == 0, result.stderr
    printed, files = COMMAND_EXAMPLES[arguments[0]]
    output = result.stdout + result.stderr
    assert re.search(f"^{printed}$", output, re.M), output
    for name, content in files.items():
        assert content in (folder / name).read_bytes()


@pytest.mark.parametrize("code", blocks("c"))
def test_c_example(code, folder):
    package = kernlaunch.__path__[0]
    (folder / "main.c").write_text(code)
    flags = f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lkernlaunch"
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", *flags], check=True)
    result = run(python=folder / "a.out")
    assert list(map(described, result.launches)) == [f"scale<<<8, 128>>>(0x400, {TWO})"]
    assert not result.process.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"(```|`).*?\1", "code", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
