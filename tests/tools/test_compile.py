"""CUDA C++ to PTX, cubins and SASS, with no toolkit."""

import struct

import pytest

import kernlaunch
from full_disk import files_limited_to
from harness import ROOT, command, run
from kernlaunch import _compile

FILL = 'extern "C" __global__ void fill(float* out, float value) { *out = value; }\n'


def test_example_launches_with_no_program_in_reach(tmp_path):
    result = run(ROOT / "examples/from_source.py", on=False, env={"PATH": str(tmp_path)})
    here, there = result.launches
    assert here["params"][1:] == there["params"][1:] == [struct.pack("f", 3).hex(), "04000000"]
    assert here["kernel"] == there["kernel"] == "_Z5scaleIfEvPT_S0_i"


def test_outputs_agree():
    compiled = kernlaunch.compile(FILL, "sm_90a")
    assert ".target sm_90a" in compiled.ptx
    for image in (compiled.ptx, compiled.cubin):
        assert [p.size for p in kernlaunch.signatures(image)["fill"].params] == [8, 4]
    assert "STG" in compiled.sass()
    assert compiled.log == ""


def test_nvidias_headers_are_found():
    source = """
    #include <cuda_fp16.h>
    #include <cuda_bf16.h>
    #include <cuda/std/array>
    extern "C" __global__ void k(cuda::std::array<__half, 3> a, __half* out) { *out = a[2]; }"""
    assert kernlaunch.signatures(kernlaunch.compile(source, "sm_80").cubin)["k"].params[0].size == 6


def test_headers_stay_in_memory(tmp_path):
    name = str(tmp_path / "a/../evil.h")
    source = f'#include "{name}"\n__global__ void k(int* p) {{ *p = A + B; }}'
    compiled = kernlaunch.compile(
        source, "sm_90", headers={name: "#define A 700"}, options=["-DB=77"]
    )
    assert "777" in compiled.ptx
    assert not list(tmp_path.iterdir())


def test_errors_carry_file_and_line():
    with pytest.raises(kernlaunch.CompileError, match=r"bad\.h\(2\): error"):
        kernlaunch.compile('#include "bad.h"', "sm_90", headers={"bad.h": "\nnonsense x;"})
    with pytest.raises(kernlaunch.CompileError, match=r"mine\.cu\(3\): error"):
        kernlaunch.compile(FILL + "\nnonsense x;", "sm_90", name="mine.cu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "90"}, "not an architecture"),
        ({"arch": "sm_11"}, "gpu-architecture"),
        ({"options": ["--no-such"]}, "no-such"),
        ({"options": "-O3"}, "lists of strings"),
        ({"instantiate": ["absent<int>"]}, "absent"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises((ValueError, TypeError, kernlaunch.CompileError), match=message):
        kernlaunch.compile(FILL, **{"arch": "sm_90", **options})


def test_command_reads_a_file_as_an_editor_saves_it(tmp_path):
    (tmp_path / "local.h").write_text("// nothing\n")
    text = '#include "local.h"\n' + FILL
    (tmp_path / "clean.cu").write_text(text)
    (tmp_path / "saved.cu").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig") + b"// \xe9")
    for stem in ("clean", "saved"):
        result = command(
            "compile", tmp_path / f"{stem}.cu", "--arch=sm_90", "--emit=ptx,cubin,sass"
        )
        assert result.returncode == 0, result.stderr
    for kind in ("ptx", "sass"):
        assert (tmp_path / f"saved.{kind}").read_text() == (tmp_path / f"clean.{kind}").read_text()
    (tmp_path / "wide.cu").write_text(text, encoding="utf-16")
    assert "UTF-16" in command("compile", tmp_path / "wide.cu", "--arch=sm_90").stderr


def test_other_outputs_are_written_without_nvdisasm(tmp_path, monkeypatch, capsys):
    from kernlaunch._cli import main

    (tmp_path / "k.cu").write_text(FILL)
    monkeypatch.setattr(_compile, "_NVDISASM", "absent")
    monkeypatch.setenv("PATH", str(tmp_path))
    arguments = ["compile", str(tmp_path / "k.cu"), "--arch=sm_90", "--emit=sass,ptx,cubin"]
    monkeypatch.setattr("sys.argv", ["kernlaunch", *arguments])
    assert main() == 1
    assert "nvdisasm was not found" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"k.cu", "k.ptx", "k.cubin"}
    assert "without nvdisasm" in _compile.describe()


@pytest.fixture
def compile_in(tmp_path, monkeypatch, capfd):
    """Runs the command on k.cu in this process, and gives its status, output and new files."""
    from kernlaunch._cli import main

    (tmp_path / "k.cu").write_text(FILL)
    (tmp_path / "folder").mkdir()
    monkeypatch.chdir(tmp_path)

    def compile_with(*options):
        before = set(tmp_path.rglob("*"))
        monkeypatch.setattr("sys.argv", ["kernlaunch", "compile", "k.cu", "--arch=sm_90", *options])
        status = main()
        new = {str(path.relative_to(tmp_path)) for path in set(tmp_path.rglob("*")) - before}
        return status, "".join(capfd.readouterr()), new

    return compile_with


@pytest.mark.parametrize(
    ("options", "files"),
    [
        (["-o", "out.cubin"], {"out.cubin"}),
        (["-o", "out.ptx"], {"out.ptx"}),
        (["-o", "out.cubin", "--emit=ptx,cubin"], {"out.ptx", "out.cubin"}),
        (["-o", "out.v2"], {"out.v2.cubin"}),
        (["-o", "folder/"], {"folder/k.cubin"}),
    ],
)
def test_output_has_the_name_that_was_asked_for(compile_in, options, files):
    status, _, new = compile_in(*options)
    assert (status, new) == (0, files)
    for name in files:
        with open(name, "rb") as file:
            assert (file.read(4) == b"\x7fELF") == name.endswith(".cubin")


def test_output_can_go_to_a_stream(compile_in):
    with open("log", "w") as log:
        assert compile_in("--emit=ptx", "-o", f"/dev/fd/{log.fileno()}") == (0, "", set())
    assert list(kernlaunch.signatures("log")) == ["fill"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "out.cubin", "--emit=ptx"], "-o names a .cubin file"),
        (["--option=-dlto"], "-dlto"),
        (["--arch=compute_90", "--emit=ptx,cubin"], "use --emit ptx"),
        (["-o", "absent/out"], "absent/out.cubin: No such file"),
    ],
)
def test_command_says_why_there_is_no_output(compile_in, options, cause):
    status, message, new = compile_in(*options)
    assert (status, new) == (1, set())
    assert cause in message


def test_only_a_compilers_output_is_replaced(compile_in, tmp_path):
    for _ in range(2):
        assert compile_in("--emit=ptx,cubin,sass")[0] == 0
    (tmp_path / "k.ptx").write_text(by_hand := ".version 8.0 // tuned by hand")
    status, message, _ = compile_in("--emit=ptx")
    assert (status, (tmp_path / "k.ptx").read_text()) == (1, by_hand)
    assert "left alone" in message


def test_a_failed_write_keeps_the_earlier_output(compile_in, tmp_path):
    compile_in()
    earlier = (tmp_path / "k.cubin").read_bytes()
    with files_limited_to(1000):
        status, message, new = compile_in()
    assert (status, new, (tmp_path / "k.cubin").read_bytes()) == (1, set(), earlier)
    assert "k.cubin: File too large" in message


@pytest.mark.parametrize("driver_version", [12080, 13000])
def test_nvrtc_is_held_against_the_driver(driver_version):
    code = "from kernlaunch import _compile; print(_compile.mismatch())"
    finding = run("-c", code, on=False, driver_version=driver_version).process.stdout
    if driver_version < 13000 and _compile.describe().startswith("13."):
        assert "(580 or later), and this one is for CUDA 12.8" in finding
    else:
        assert finding == "None\n"
