"""What a fingerprint notices and what it passes over, and the command that shows it."""

import ast
import json
import re
import shutil
import zipfile

import pytest

import triton_copies
from harness import command
from kernlaunch._fingerprints import Build, Record, maintenance, split
from kernlaunch._triton import pieces, proof
from kernlaunch._triton.release import RELEASES
from triton_copies import INSTALLED, replacing, starting_with

FILES = sorted({split(piece)[0] for piece in pieces.PIECES})
read_installed = maintenance.reader(str(INSTALLED), "triton")


def edited(edit, files=FILES):
    def read(file):
        data = read_installed(file)
        return edit(data.decode()).encode() if data and file in files else data

    return Build(read, proof.record(), pieces.EMBEDS_C)


def differing(build):
    return {piece for layer in pieces.LAYERS for piece in proof.compare(build, layer)[1]}


def fingerprint(text, piece, embeds_c=False):
    return Build(lambda _: text.encode(), embeds_c=[piece] * embeds_c).fingerprint(piece)


def test_record_has_every_piece_of_every_release_and_bytecode_for_every_cpython():
    record = proof.record()
    assert list(record.releases) == sorted(RELEASES)
    for release in record.releases.values():
        assert sorted(release["pieces"]) == sorted(pieces.PIECES)
    assert list(record.bytecode) == [f"cpython-3{minor}" for minor in (11, 12, 13, 14)]
    assert set(pieces.PIECES) >= pieces.REPLACEABLE


def test_this_cpython_reads_the_recorded_fingerprints_from_source():
    build = Build(read_installed, embeds_c=pieces.EMBEDS_C)
    found = {piece: build.fingerprint(piece) for piece in pieces.PIECES}
    assert found in [release["pieces"] for release in proof.record().releases.values()]


def test_comments_docstrings_layout_and_other_code_change_nothing():
    def lay_out_python(text):
        tree = ast.parse(text + "\ndef unrelated(): pass\nUNRELATED = 1")
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                node.body.insert(0, ast.Expr(ast.Constant("A new docstring.")))
            if isinstance(node, ast.ClassDef) and node.name in ("JITFunction", "CompiledKernel"):
                node.body += ast.parse("def unrelated(self): pass").body
        return "# A new header, é\n" + ast.unparse(tree)

    def lay_out(text):
        if text.startswith("#include"):
            text = re.sub(r"^ +", "\t", text, flags=re.M).replace(";\n", "; /* new */ // new\n\n")
        else:
            text = lay_out_python(text)
        return "\ufeff" + text.replace("\n", "\r\n")

    build = edited(lay_out)
    assert not differing(build)
    known = {d for release in proof.record().releases.values() for d in release["files"].values()}
    assert not known & set(map(build.file_digest, FILES)) - {None}


def test_a_change_to_any_function_is_laid_at_that_piece_alone():
    installed, tried = edited(str), 0
    for piece in pieces.PIECES:
        file, name = split(piece)
        # One of core.py's stands for the rest, as it takes long to parse.
        if installed.parsed(file).functions(name) and not name.startswith(
            ("dtype", "constexpr.__r")
        ):
            assert differing(edited(starting_with(name, "changed = 1"), [file])) == {piece}
            tried += 1
    assert tried > 35


@pytest.mark.parametrize(
    ("piece", "edit"),
    [
        ("backends/nvidia/driver.c", replacing("49152", "49153")),
        (
            "backends/nvidia/driver.py:TMA_DTYPE_DEVICE_TO_HOST",
            lambda text: text + "\nif True:\n    TMA_DTYPE_DEVICE_TO_HOST.update({3: 4})",
        ),
        ("runtime/jit.py:JITFunction.run", lambda text: text + "\nJITFunction.run = print"),
        (
            "runtime/jit.py:native_specialize_impl",
            lambda text: text + "\nnative_specialize_impl = 1",
        ),
        ("compiler/compiler.py:CompiledKernel.__getitem__", replacing("stream=None", "stream=0")),
        (
            "runtime/driver.py:DriverConfig.active",
            replacing("@property\n    def active", "@cached_property\n    def active"),
        ),
        ("knobs.py:runtime_knobs.debug", replacing('"TRITON_DEBUG").get()', '"TRITON_DEBUG")')),
        (
            "backends/nvidia/compiler.py:CUDABackend.get_int_specialization",
            starting_with("CUDABackend", "def get_int_specialization(arg, **kwargs): return ''"),
        ),
        ("runtime/autotuner.py:Heuristics.run", replacing("class Heuristics", "class Renamed")),
    ],
    ids=lambda value: value.rpartition(":")[2] if isinstance(value, str) else "",
)
def test_a_change_outside_a_functions_body_is_seen(piece, edit):
    assert differing(edited(edit, [split(piece)[0]])) == {piece}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("int a=1;// one\n", "int\r\n  a = /* x */ 1 ;", True),
        ('f("one two");', 'f("one "\n  "two");', True),
        ("#define A(x) \\\n  x + 1\n", "#  define A(x) x+1", True),
        ("// one \\\n a = 1;\n", "", True),
        ('f("a  b");', 'f("a b");', False),
        ('f("// a");', 'f("// b");', False),
        ("c = '\"'; a = 1; d = '\"';", "c = '\"'; a = 2; d = '\"';", False),
        ("a = b - -c;", "a = b--c;", False),
        ("unsigned int a;", "unsignedint a;", False),
        ("#define A(x) x\n", "#define A (x) x\n", False),
        ("#define A 1\nint a;", "#define A 1 int a;", False),
    ],
)
def test_c_is_compared_by_its_tokens(one, other, same):
    assert (fingerprint(one, "x.c") == fingerprint(other, "x.c")) == same


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("def f(a: int) -> int: return (a)", "def f(a):\n\treturn a", True),
        ("f = f'a{b}' 'c' f'{d!r:>{e}}'", 'f = f"a{b}c{d!r:>{e}}"', True),
        ("from m import f, g", "from m import h, f", True),
        ("from m import f", "from n import f", False),
        ("f = 1", "f = 1.0", False),
        ("f = 0", "f = False", False),
        ("f = 'a b'", "f = 'a  b'", False),
        ("f = f'{a}'", "f = f'{a!r}'", False),
        ("def f():\n if a:\n  b()\n  c()", "def f():\n if a:\n  b()\n c()", False),
    ],
)
def test_python_is_compared_by_its_syntax_tree(one, other, same):
    assert (fingerprint(one, "x.py:f") == fingerprint(other, "x.py:f")) == same


def test_c_inside_a_python_string_is_compared_as_c():
    def of(line):
        return fingerprint(f'f = f"""\nint a;\n{line}\n"""', "x.py:f", embeds_c=True)

    assert of("int b{i};") == of("  int  b{i} ;  // a comment") != of("int b {i};")


def test_a_layer_takes_its_flags_from_its_own_release():
    releases = proof.record().releases

    class Mixed:
        def __init__(self, release_of):
            self.fingerprint = lambda piece: releases[release_of(piece)]["pieces"][piece]

    build = Mixed(lambda piece: "3.8.0" if piece.startswith("backends/nvidia") else "3.9.0")
    assert proof.compare(build, pieces.LAUNCHER) == ("3.8.0", [])
    assert proof.compare(build, pieces.DISPATCH) == ("3.9.0", [])
    # Within the launcher, two releases' halves were never tried together.
    build = Mixed(lambda piece: "3.8.0" if piece.endswith(".c") else "3.9.0")
    assert proof.compare(build, pieces.LAUNCHER) == ("3.9.0", ["backends/nvidia/driver.c"])


@pytest.fixture(scope="module")
def fork(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fork")
    clamp = replacing("grid_0 = grid[0]", "grid_0 = min(grid[0], 4)")
    version = replacing("__version__ = '", "__version__ = '1")
    triton_copies.make(folder, ("runtime/jit.py", clamp), ("__init__.py", version))
    return folder


def test_command_passes_the_installed_triton():
    result = command("fingerprints")
    assert result.returncode == 0
    assert result.stdout.count(" as in 3.") == len(pieces.LAYERS)


def test_command_names_what_changed_and_shows_a_diff_from_a_wheel(fork, tmp_path):
    with zipfile.ZipFile(tmp_path / "triton.whl", "w") as wheel:
        for file in filter(read_installed, FILES):
            wheel.writestr(f"triton/{file}", read_installed(file))
    result = command("fingerprints", fork, "--against", tmp_path / "triton.whl")
    assert result.returncode == 1
    assert re.findall(r"changed +(.*)", result.stdout) == ["JITFunction.run in runtime/jit.py"]
    assert re.search(r"kernel\[grid\] .* but needs JIT dispatch", result.stdout)
    changed = [line.split() for line in re.findall(r"^[-+] .*", result.stdout, re.M)]
    assert list(map(" ".join, changed)) == ["- grid_0 = grid[0]", "+ grid_0 = min(grid[0], 4)"]


def test_command_adds_a_release_to_the_record_and_keeps_the_rest(fork, tmp_path):
    path = shutil.copy(proof.RECORD_PATH, tmp_path)
    assert command("fingerprints", "--write", path, INSTALLED, fork).returncode == 0
    before, after = proof.record().releases, Record(path).releases
    (new,) = after.keys() - before.keys()
    assert {version: after[version] for version in before} == before
    changed = after[new]["pieces"].items() - before[new[1:]]["pieces"].items()
    assert [piece for piece, _ in changed] == ["runtime/jit.py:JITFunction.run"]


def test_command_refuses_bad_input_and_loses_no_file(tmp_path):
    result = command("fingerprints", tmp_path)
    assert result.returncode == 2
    assert "neither a wheel of triton nor a folder" in result.stderr

    (tmp_path / "__init__.py").write_text("def cdiv(:")
    assert "cannot read cdiv in __init__.py" in command("fingerprints", tmp_path).stderr

    (tmp_path / "data.json").write_text(json.dumps({"mine": 1}))
    result = command("fingerprints", "--write", tmp_path / "data.json")
    assert result.returncode != 0
    assert json.loads((tmp_path / "data.json").read_text()) == {"mine": 1}
