"""Images that hold several others, that cannot be launched, or that go too deep."""

import subprocess
import sys

import pytest

import kernlaunch
import toolchain
from harness import run
from kernlaunch import ImageError, signatures

needs_nvcc = pytest.mark.skipif(not toolchain.NVCC, reason="needs nvcc")


def assemble(folder, name, arch, kind):
    source = folder / f"{name}.ptx"
    header = f".version 8.0\n.target sm_{arch}\n.address_size 64\n"
    source.write_text(f"{header}.visible .entry {name}(.param .u32 n) {{ ret; }}")
    command = [toolchain.NVCC, f"-gencode=arch=compute_{arch},code=sm_{arch}", f"-{kind}"]
    return toolchain.build(command, source, folder / f"{name}.{kind}").read_bytes()


@needs_nvcc
def test_each_container_of_a_fatbin_is_chosen_from_and_loaded(tmp_path):
    wanted = {"first": 86, "other": 90, "second": 80}
    image = b"".join(assemble(tmp_path, name, arch, "fatbin") for name, arch in wanted.items())
    assert list(signatures(image, arch="sm_86")) == ["first", "second"]
    (tmp_path / "all").write_bytes(image)
    code = "import kernlaunch, sys\nfor k in kernlaunch.load(sys.argv[1]).values(): k[1, 1](0)"
    result = run("-c", code, tmp_path / "all", on=False, arch=86)
    assert [launch["kernel"] for launch in result.launches] == ["first", "second"]


@needs_nvcc
def test_second_cubin_in_a_file_is_not_dropped_in_silence(tmp_path):
    first, second = (assemble(tmp_path, name, 80, "cubin") for name in ("first", "second"))
    with pytest.raises(ImageError, match=f"byte {len(first)}: another image follows"):
        signatures(first + second)
    assert list(signatures(first + bytes(64))) == ["first"]


def test_static_library_is_named():
    with pytest.raises(ImageError, match=r"static library.*cuobjdump"):
        signatures(
            b"!<arch>\n/               0           0     0     0       4         `\n\0\0\0\1"
        )


@needs_nvcc
@pytest.mark.parametrize("kind", ["fatbin", "ltoir"])
def test_lto_ir_is_named(tmp_path, kind):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    command = [toolchain.NVCC, "-gencode=arch=compute_80,code=lto_80", "-rdc=true", f"-{kind}"]
    with pytest.raises(ImageError, match="only LTO IR, as -dlto makes"):
        signatures(toolchain.build(command, tmp_path / "k.cu", tmp_path / f"k.{kind}"))


def test_what_nvrtc_gives_for_dlto_is_named():
    with pytest.raises(ImageError, match="-dlto"):
        kernlaunch.load(kernlaunch.Compiled("", b"", "", {}))


ON_A_SMALL_STACK = """
import threading, kernlaunch

def chain(count, link, last, parameter=""):
    lines = [link.format(i, i + 1) for i in range(count)]
    kernel = f"define ptx_kernel void @k({parameter}) {{ ret void }}"
    return "\\n".join([*lines, last.format(count), kernel])

def read(image):
    try:
        print(*(len(each.params) for each in kernlaunch.signatures(image).values()))
    except kernlaunch.ImageError as error:
        print(error)

def main():
    for count in (9_999, 50_000):
        read(chain(count, "!{} = !{{!{}}}", "!{} = !{{}}"))
        read(chain(count, "!{} = !{{!{}}}", "!{} = !{{!0}}"))
        read(chain(count, "%t{} = type {{ %t{} }}", "%t{} = type {{ i8 }}", "%t0 %a"))
        read(chain(count, "@g{} = alias i8, ptr @g{}", "@g{} = global i8 0"))
    read("@g = global ptr " + "no_cfi " * 50_000 + "@g\\n")
    name = "_Z1k" + "P" * 8000 + "i"
    read(f".version 8.0 .target sm_80 .entry {name}(.param .u64 a) {{ ret; }}")

threading.stack_size(256 * 1024)
threading.Thread(target=main).start()
"""


def test_deep_input_is_read_or_refused_on_any_stack():
    output = subprocess.check_output([sys.executable, "-c", ON_A_SMALL_STACK], text=True)
    *chains, prefixes, mangled = output.splitlines()
    assert chains[:4] == ["0", "0", "1", "0"]
    assert ["a chain of more than 10000 definitions" in line for line in chains[4:]] == [True] * 4
    assert "more than 256 deep" in prefixes
    assert mangled == "1"
