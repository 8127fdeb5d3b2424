"""Generated CUDA kernels, and the compilers that turn them into every kind of image.

Run as a script, it writes a fuzzing corpus for each reader into the folder that it is given.
"""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

NVCC = os.environ.get("NVCC") or shutil.which("nvcc")
CLANG = next(
    filter(None, (shutil.which(f"clang-{version}") for version in range(30, 14, -1))), None
)

PRELUDE = """
#ifdef __clang__
#define __global__ __attribute__((global))
#define __launch_bounds__(n) __attribute__((launch_bounds(n)))
#endif
struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };
struct alignas(64) CUtensorMap_st { char bytes[128]; };
struct Padded { double d; char c; };
struct alignas(16) Vector { float f[4]; };
template <int N, typename T> struct Array { T items[N]; };
enum class Mode : short { a };
namespace ns { template <int... Sizes> __global__ void sizes() {} }
"""

#: Each type, and the kind that a C++ name gives it.
TYPES = {
    "float*": "pointer",
    "const Padded* __restrict__": "pointer",
    "void**": "pointer",
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "const unsigned": "uint32",
    "long": "int64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "CUtensorMap_st": "tensor_map",
    "Padded": None,
    "Vector": None,
    "Mode": None,
    "Array<3, char>": None,
    "Array<40, long>": None,
}


def generate(seed, count):
    """Return CUDA source, and each kernel's parameter types.

    The compiler's own sizeof of kernel i's parameters is in the name of `ns::sizes<i, ...>`.
    """
    rng = random.Random(seed)
    kernels = {f"k{i}": rng.choices(list(TYPES), k=rng.choice([0, 1, 4, 12])) for i in range(count)}
    kernels["k0"] = ["int", "Array<1500, int>", "float*"]  # Past 4 KB, cubins use another record.
    lines = [PRELUDE]
    for i, (name, types) in enumerate(kernels.items()):
        linkage = 'extern "C"' if i % 3 == 2 else ""
        bound = "__launch_bounds__(256)" if i % 2 else ""
        lines.append(f"{linkage} __global__ void {bound} {name}({', '.join(types)}) {{}}")
        sizes = ", ".join([str(i), *(f"sizeof({kind})" for kind in types)])
        lines.append(f"template __global__ void ns::sizes<{sizes}>();")
    return "\n".join(lines), kernels


def build(command, source, output):
    # nvcc's parts do not survive a preloaded sanitizer.
    subprocess.run(
        [*command, source, "-o", output], check=True, env={**os.environ, "LD_PRELOAD": ""}
    )
    return output


def nvcc_images(source, arch):
    def nvcc(name, *options):
        return build([NVCC, f"-arch={arch}", *options], source, source.with_name(f"{arch}-{name}"))

    images = {"ptx": nvcc("nvcc.ptx", "-ptx")}
    source = images["ptx"]  # From here on, only the assembler and the packer have work to do.
    images["cubin"] = nvcc("nvcc.cubin", "-cubin")
    for mode, name in {"none": "plain", "speed": "lz4", "size": "zstd"}.items():
        options = ["-fatbin", "-Xfatbin", "-compress-all", f"--compress-mode={mode}"]
        images[name] = nvcc(f"{name}.fatbin", *options)
    return images


def clang_images(source, arch):
    clang = [
        CLANG,
        "-x",
        "cuda",
        "--cuda-device-only",
        "-nocudainc",
        "-nocudalib",
        "-w",
        "-O1",
        "-S",
    ]
    clang += [f"--cuda-gpu-arch={arch}", "--cuda-feature=+ptx86"]
    ptx = build(clang, source, source.with_name(f"{arch}-clang.ptx"))
    return {
        "ptx": ptx,
        "ir": build([*clang, "-emit-llvm"], source, ptx.with_suffix(".ll")),
        "cubin": build([NVCC, f"-arch={arch}", "-cubin"], ptx, ptx.with_suffix(".cubin")),
    }


def write_corpus(folder):
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "source.cu"
    source.write_text(generate(seed=5, count=3)[0])
    for arch in ("sm_80", "sm_100"):
        for image in [*nvcc_images(source, arch).values(), *clang_images(source, arch).values()]:
            (folder / image.suffix[1:]).mkdir(exist_ok=True)
            image.rename(folder / image.suffix[1:] / image.name)
    shutil.copy(Path(__file__).with_name("images") / "by_hand.ptx", folder / "ptx")
    (folder / "ptx/types").write_text(
        "types:*fp32, i32, bytes[128], tensordesc<i8[1],input_rank=3>"
    )


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
