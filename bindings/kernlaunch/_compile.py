"""CUDA C++ to PTX and a cubin, through NVRTC. It needs no host compiler, toolkit or GPU."""

import importlib
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kernlaunch import _native

_REMEDY = "pip install 'kernlaunch[compile]'"
_NVDISASM = "cu13/bin/nvdisasm"
# Where NVIDIA's packages put the headers, by NVRTC's major version.
_INCLUDES = {
    12: ["cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"],
    13: ["cu13/include", "cu13/include/cccl"],
}
# The first driver that runs what each major version makes. Minor versions' cubins are compatible.
_FIRST_DRIVERS = {12: 525, 13: 580}
_COMPUTE_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


class CompileError(RuntimeError):
    """The source did not compile. The message is the compiler's log, with files and lines."""


def parse_arch(arch: str | int, *, needs_prefix: bool = False) -> int:
    """Return 90 for "sm_90a" or "compute_90", and for a bare 90 unless the prefix is needed."""
    match = re.fullmatch(r"(sm_|compute_)?(\d{2,3})[af]?", str(arch))
    if not match or (needs_prefix and not match[1]):
        raise ValueError(f"{arch!r} is not an architecture such as 'sm_90a'")
    return int(match[2])


def _packaged(path: str) -> list[Path]:
    """Return this path in each folder that NVIDIA's Python packages install into."""
    spec = find_spec("nvidia")
    roots = (spec.submodule_search_locations or []) if spec else []
    return [found for root in roots if (found := Path(root, path)).exists()]


@cache
def _nvrtc() -> Any:
    try:
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()
    except Exception as error:  # The library is loaded late, and fails in ways of its own.
        raise ImportError(f"NVRTC is not available ({error}): {_REMEDY}") from error
    return nvrtc


def _includes() -> list[Path]:
    _, major, _ = _nvrtc().nvrtcVersion()
    return [folder for path in _INCLUDES.get(major, []) for folder in _packaged(path)]


def _call(function: Any, *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status:
        raise CompileError(f"{function.__name__} failed: {status.name}")
    return results[0] if results else None


def _output(program: object, kind: str) -> bytes:
    contents = bytearray(_call(getattr(_nvrtc(), f"nvrtcGet{kind}Size"), program))
    if contents:
        _call(getattr(_nvrtc(), f"nvrtcGet{kind}"), program, contents)
    return bytes(contents)


def _c_string(text: str, what: str) -> bytes:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise CompileError(
            f"{what}({line}): a NUL character. If the file is UTF-16, save it as UTF-8"
        )
    return text.removeprefix("\ufeff").encode(errors="surrogateescape")


@dataclass(frozen=True)
class Compiled:
    """What `compile` returns, and `load` accepts."""

    ptx: str = field(repr=False)
    #: Empty for a virtual architecture, such as compute_90.
    cubin: bytes = field(repr=False)
    log: str
    #: The symbol of each kernel that was instantiated by name.
    symbols: dict[str, str]

    @property
    def image(self) -> bytes:
        """The cubin where there is one, since an older driver cannot compile newer PTX."""
        return self.cubin or self.ptx.encode()

    def sass(self) -> str:
        """Disassemble the cubin with nvdisasm."""
        if not self.cubin:
            raise ValueError("a virtual architecture has no cubin, and so no SASS")
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.cubin)
            file.flush()
            program = next(iter(_packaged(_NVDISASM)), "nvdisasm")
            try:
                result = subprocess.run([program, file.name], capture_output=True, text=True)
            except FileNotFoundError:
                raise FileNotFoundError(f"nvdisasm was not found: {_REMEDY}") from None
        if result.returncode:
            raise CompileError(result.stderr)
        return result.stdout


def compile(
    source: str,
    arch: str | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    options: Iterable[str] = (),
    instantiate: Iterable[str] = (),
    name: str = "source.cu",
) -> Compiled:
    """Compile CUDA C++.

    Args:
        source: The text.
        arch: Such as "sm_90a". By default, the current device's.
        headers: Texts by the names that `#include` uses. They stay in memory.
        options: NVRTC's, such as "-DSIZE=4" or "--use_fast_math".
        instantiate: Template kernels, such as "scale<float>". The module has them by these names.
        name: What messages call the source.
    """
    if isinstance(options, str) or isinstance(instantiate, str):
        raise TypeError("options and instantiate are lists of strings")
    nvrtc = _nvrtc()
    arch = arch or f"sm_{_native.current_architecture()}"
    parse_arch(arch, needs_prefix=True)
    flags = [f"--gpu-architecture={arch}", *options, *(f"-I{folder}" for folder in _includes())]
    texts = [_c_string(text, header) for header, text in (headers or {}).items()]
    names = [_c_string(header, "a header's name") for header in headers or {}]
    expressions = {each: _c_string(each, "instantiate") for each in instantiate}

    arguments = _c_string(source, name), _c_string(name, "name"), len(texts), texts, names
    program = _call(nvrtc.nvrtcCreateProgram, *arguments)
    try:
        for expression in expressions.values():
            _call(nvrtc.nvrtcAddNameExpression, program, expression)
        encoded = [_c_string(flag, "options") for flag in flags]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise CompileError(log.strip() or status.name)
        symbols = {
            each: _call(nvrtc.nvrtcGetLoweredName, program, expression).decode()
            for each, expression in expressions.items()
        }
        ptx = _output(program, "PTX").rstrip(b"\0").decode(errors="replace")
        return Compiled(ptx, _output(program, "CUBIN"), log, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def describe() -> str:
    """Say what the compiler can do here."""
    try:
        _, major, minor = _nvrtc().nvrtcVersion()
    except ImportError:
        return f"not installed; only `compile` needs it: {_REMEDY}"
    headers = {"cuda_fp16.h": "cuda_fp16.h", "libcu++": "cuda/std/array"}
    missing = [k for k, h in headers.items() if not any((f / h).exists() for f in _includes())]
    if not _packaged(_NVDISASM):
        missing.append("nvdisasm")
    return f"{major}.{minor}" + (f", without {', '.join(missing)}: {_REMEDY}" if missing else "")


def mismatch() -> str | None:
    """Say why what NVRTC makes cannot run on this driver or device, if both are here."""
    try:
        _, major, minor = _nvrtc().nvrtcVersion()
        driver = _native.driver_version()
    except (ImportError, RuntimeError):
        return None
    if major > driver // 1000:
        needed = _FIRST_DRIVERS.get(major)
        return (
            f"NVRTC {major}.{minor}'s cubins need a driver for CUDA {major}"
            + (f" ({needed} or later)" if needed else "")
            + f", and this one is for CUDA {driver // 1000}.{driver % 1000 // 10}. Update the "
            "driver, or pip install 'kernlaunch[compile-cu12]'"
        )
    try:
        architectures = {_architecture(device) for device in range(_native.device_count())}
    except RuntimeError:
        return None
    if unknown := architectures - set(_call(_nvrtc().nvrtcGetSupportedArchs)):
        return (
            f"NVRTC {major}.{minor} cannot compile for this host's sm_{min(unknown)}. Install one "
            "that can: `kernlaunch[compile]` has CUDA 13's, and `kernlaunch[compile-cu12]` 12's"
        )
    return None


def _architecture(device: int) -> int:
    major, minor = (_native.device_attribute(device, each) for each in _COMPUTE_CAPABILITY)
    return 10 * major + minor
