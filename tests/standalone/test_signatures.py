"""Signatures from every format: they agree, and bad input is explained."""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import kernlaunch
import toolchain
from harness import BY_HAND
from kernlaunch import ImageError, Param, signatures

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
needs_nvcc = pytest.mark.skipif(not toolchain.NVCC, reason="needs nvcc")


def plain_name(signature):
    return (signature.cpp_name or signature.name).split("(")[0]


@needs_nvcc
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_formats_agree_with_each_other_and_with_sizeof(tmp_path, compiler, arch):
    text, kernels = toolchain.generate(seed=arch, count=30)
    (tmp_path / "k.cu").write_text(text)
    images = getattr(toolchain, f"{compiler}_images")(tmp_path / "k.cu", arch)
    read = {
        kind: {plain_name(s): s for s in signatures(path).values()} for kind, path in images.items()
    }
    sizeof = [list(map(int, re.findall(r"\d+", n))) for n in read["ptx"] if n.startswith("ns::")]
    assert len(sizeof) == len(kernels)

    for index, *sizes in sizeof:
        name = f"k{index}"
        for kind, found in read.items():
            signature = found[name]
            assert [param.size for param in signature.params] == sizes, (kind, name)
            assert signature.max_threads == (256 if index % 2 else None)
            offsets = [param.offset for param in signature.params]
            in_cubin = [param.offset for param in read["cubin"][name].params]
            assert offsets == ([None] * len(sizes) if kind in ("ptx", "ir") else in_cubin)
            assert None not in in_cubin
            if kind != "cubin":
                assert [p.align for p in signature.params] == [
                    p.align for p in read["ptx"][name].params
                ]
            for param, written in zip(signature.params, kernels[name], strict=True):
                expected = toolchain.TYPES.get(written)
                if signature.cpp_name and expected:
                    assert param.kind == expected, (kind, name, written)
                else:
                    assert param.kind in (expected, None, "integer", "struct"), (
                        kind,
                        name,
                        written,
                    )
                assert kind != "ir" or (param.kind == "pointer") == (expected == "pointer")


def ptxas(source, arch, output, program):
    return toolchain.build([program, f"-arch={arch}"], source, output)


@needs_nvcc
def test_hand_written_ptx_reads_as_its_cubin_does(tmp_path):
    cubin = toolchain.build(
        [toolchain.NVCC, "-arch=sm_90a", "-cubin"], BY_HAND, tmp_path / "k.cubin"
    )
    from_text, from_binary = signatures(BY_HAND), signatures(cubin)
    assert from_text.keys() == from_binary.keys()
    for name, signature in from_text.items():
        assert signature[2:] == from_binary[name][2:]
        assert [p.size for p in signature.params] == [p.size for p in from_binary[name].params]
    assert [p.kind for p in from_binary["saxpy"].params] == [None, None, "pointer", "pointer"]


def test_ptx_says_only_what_it_knows():
    kernels = signatures(BY_HAND)
    assert kernels["saxpy"].params == (
        Param(4, 4, "integer", None),
        Param(4, 4, "float32", None),
        Param(8, 8, "pointer", None),  # The 1 after .ptr is the pointee's alignment.
        Param(8, 8, "pointer", None),
    )
    assert [p[:3] for p in kernels["untyped"].params] == [
        (size, align, None) for size, align in [(4, 4), (8, 8), (2, 2), (8, 8), (32, 16)]
    ]
    assert kernels["saxpy"].max_threads == 256
    assert kernels["fixed"][3:] == ((64, 2, 1), (2, 1, 1), None, True, False)
    assert kernels["any_cluster"].max_cluster_blocks == 4
    assert kernels["by_clusters"].grid_counts_clusters


@pytest.mark.parametrize("arch", ["sm_70", "sm_75", "sm_90", "sm_100", "sm_120"])
def test_cubins_of_the_old_and_the_new_abi(tmp_path, arch):
    triton = pytest.importorskip("triton")
    source = tmp_path / "k.ptx"
    source.write_text(
        ".version 8.1\n.target sm_70\n.address_size 64\n"
        ".entry k(.param .u32 a, .param .align 64 .b8 b[128], .param .align 8 .b8 c[320]) { ret; }"
    )
    params = signatures(ptxas(source, arch, tmp_path / "k", triton.knobs.nvidia.ptxas.path))[
        "k"
    ].params
    assert [param.size for param in params] == [4, 128, 320]
    assert params[1].offset == {"sm_90": 48, "sm_100": 64, "sm_120": 64}.get(arch, 32)


@needs_nvcc
def test_family_target_in_a_fatbin_serves_its_family(tmp_path):
    source = tmp_path / "k.cu"
    source.write_text('extern "C" __global__ void k(int* p, short n) {}')
    command = [toolchain.NVCC, "-fatbin", "-gencode=arch=compute_100f,code=sm_100f"]
    image = toolchain.build(command, source, tmp_path / "k.fatbin")
    assert [param.size for param in signatures(image, arch="sm_103")["k"].params] == [8, 2]


def test_tritons_ptx_ir_and_cubin(tmp_path):
    triton = pytest.importorskip("triton")
    from scenarios.kernels import add

    types = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(add, types, {"BLOCK": 64})
    compiled = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    for kind in ("ptx", "llir", "cubin"):
        signature = signatures(compiled.asm[kind])["add"]
        assert [param.size for param in signature.params] == [8, 8, 8, 4, 8, 8]
        assert [param.kind for param in signature.params[:3]] == ["pointer"] * 3
        assert signature.required_block == (128, 1, 1)


OLD_IR = """; An older compiler's spelling, with odd widths.
target triple = "nvptx64-nvidia-cuda"
define void @k(float* %a, i96 %b, i256 %c, <3 x float> %d, i1 %e, half %f) { ret void }
define void @helper() { ret void }
!nvvm.annotations = !{!0, !1}
!0 = !{void (float*, i96, i256, <3 x float>, i1, half)* @k, !"kernel", i32 1, !"reqntidx", i32 64}
!1 = !{void ()* @helper, !"kernel"}
"""


def test_ir_with_annotations_and_wide_integers():
    [signature] = signatures(OLD_IR).values()
    assert [(p.kind, p.size) for p in signature.params] == [
        *[("pointer", 8), ("integer", 16), ("integer", 32)],
        *[("struct", 16), ("bool", 1), ("float16", 2)],
    ]
    assert signature.required_block == (64, 1, 1)


@pytest.mark.parametrize("text", [BY_HAND.read_text(), OLD_IR], ids=["ptx", "ir"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode() + b"\0\0",
        lambda text: memoryview(b"\n\t " + text.rstrip().encode()),
        lambda text: "\ufeff" + text,
    ],
    ids=["crlf", "bom", "nul", "blanks", "bom in text"],
)
def test_text_reads_the_same_however_it_was_saved(text, save):
    assert signatures(save(text)) == signatures(text)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"", "is empty"),
        (b"__global__ void k() {}", "not PTX, a cubin, a fatbin or LLVM IR"),
        (HEADER.encode("utf-16"), "UTF-16"),
        (b"BC\xc0\xde....", "llvm-dis"),
        (Path(sys.executable).resolve(), "not a 64-bit cubin"),
        (HEADER + ".entry k(.param .u32 a", r"line 4: expected '\)', and found the end"),
        (HEADER + "\n.entry k() {\n{ ret; }", "line 5: this '{' is never closed"),
        (HEADER + ".entry k(.param .u33 a) {}", "line 4: .*'.u33'"),
        (HEADER + ".entry k(.param .b8 a[40000]) {}", "40000 bytes, and the driver allows 32764"),
        (HEADER + ".entry k(.param .b8 a[99999999999]) {}", "expected a number"),
        (HEADER + ".entry k() {}\n.entry k() {}", "line 5: 'k' is defined twice"),
        (HEADER + ".visible .ent", "line 4: .*truncated"),
        (HEADER + "\0.entry k() {}", "line 4: a NUL"),
        (HEADER.replace("64", "32"), "64-bit addresses"),
        (OLD_IR.replace("i96 %b", "i96 i96"), "LLVM IR line 3"),
        (OLD_IR.replace("nvptx64", "x86_64"), "not for nvptx64"),
        ("; deep\n@g = global " + "[1 x " * 100_000, "line 2: brackets nest"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 42 else "",
)
def test_bad_input_says_where(image, message):
    with pytest.raises(ImageError, match=message):
        signatures(image)


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    source = tmp_path_factory.mktemp("images") / "k.cu"
    source.write_text("__global__ void k(int*, float) {}")
    return {
        kind: path.read_bytes() for kind, path in toolchain.nvcc_images(source, "sm_90").items()
    }


@needs_nvcc
@pytest.mark.parametrize("kind", ["cubin", "plain", "lz4", "zstd"])
def test_every_truncation_of_a_binary_is_refused(binaries, kind):
    for size in range(4, len(binaries[kind])):
        with pytest.raises(ImageError, match=r"byte \d+|truncated"):
            signatures(binaries[kind][:size])


@needs_nvcc
@pytest.mark.parametrize(
    ("size", "message"), [(2**40, "the limit is"), (2**29, "does not decompress")]
)
def test_false_decompressed_size_is_refused(binaries, size, message):
    image = bytearray(binaries["zstd"])
    struct.pack_into("<Q", image, 16 + 56, size)
    with pytest.raises(ImageError, match=message):
        signatures(image)


def test_file_past_the_limit_is_refused_without_reading_it(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**40)
    with pytest.raises(ImageError, match="huge: has 1099511627776 bytes, and the limit"):
        signatures(tmp_path / "huge")


@needs_nvcc
def test_fatbin_whose_entries_differ_needs_an_architecture(tmp_path):
    (tmp_path / "k.cu").write_text(
        "struct S { char c[\n#ifdef __CUDA_ARCH__\n__CUDA_ARCH__ / 100\n#else\n1\n#endif\n]; };"
        'extern "C" __global__ void k(S) {}'
    )
    targets = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    image = toolchain.build(
        [toolchain.NVCC, "-fatbin", *targets], tmp_path / "k.cu", tmp_path / "k"
    )
    with pytest.raises(ImageError, match="Choose an architecture"):
        signatures(image)
    assert [signatures(image, arch=a)["k"].params[0].size for a in ("sm_86", 90)] == [8, 9]
    with pytest.raises(ImageError, match="nothing that runs on sm_100"):
        signatures(image, arch="sm_100")


def test_name_that_would_demangle_to_terabytes_is_left_as_it_is():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1k1aIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
    [signature] = signatures(f"{HEADER}.entry {name}() {{}}").values()
    assert signature.cpp_name is None
    assert signature._replace(name=name[:30]).cpp_name.startswith("k(a<int, int>, a<a<int, int>")


def test_inspect_prints_a_table_or_json_with_no_driver(tmp_path):
    def inspect(*arguments):
        command = [sys.executable, "-m", "kernlaunch", "inspect", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert re.search(
        r"saxpy\n  max threads: 256\n.*\n +0 +integer +4 +4 +-\n", inspect(BY_HAND).stdout
    )
    read = json.loads(inspect(BY_HAND, "--json").stdout)
    assert read.keys() == kernlaunch.signatures(BY_HAND).keys()
    assert read["saxpy"]["params"][1] == {"size": 4, "align": 4, "kind": "float32", "offset": None}
    missing = inspect(tmp_path / "missing.ptx")
    assert missing.returncode == 1
    assert "missing.ptx" in missing.stderr
    assert "Traceback" not in missing.stderr


def test_a_type_that_the_data_layout_widens_has_no_kind():
    text = 'target datalayout = "f32:64"\ndefine ptx_kernel void @k(float %a) {\n ret void\n}'
    (param,) = kernlaunch.signatures(text)["k"].params
    assert (param.size, param.kind) == (8, None)
