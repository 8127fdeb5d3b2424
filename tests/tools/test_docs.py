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


@pytest.mark.parametrize("code", blocks("python"))
def test_python_example(code, folder):
    (folder / "example.py").write_text(code)
    result = run("example.py", on=False)
    assert "Traceback" not in result.process.stderr
    assert result.launches or result.process.stdout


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


@pytest.mark.parametrize("code", blocks("c"))
def test_c_example(code, folder):
    package = kernlaunch.__path__[0]
    (folder / "main.c").write_text(code)
    flags = f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lkernlaunch"
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", *flags], check=True)
    assert len(run(python=folder / "a.out").launches) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"(```|`).*?\1", "code", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
