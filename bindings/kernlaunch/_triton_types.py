"""The types of a Triton kernel's parameters, from the IR that Triton keeps beside its cubin."""

import re
from collections.abc import Iterable
from pathlib import Path

# In the spelling of `signature=`. Triton's IR does not give an integer's sign.
_TYPES = {
    "i1": "u1",
    "i8": "x8",
    "i16": "x16",
    "i32": "x32",
    "i64": "x64",
    "f16": "fp16",
    "bf16": "bf16",
    "f32": "fp32",
    "f64": "fp64",
    "f8E4M3FN": "fp8e4nv",
    "f8E5M2": "fp8e5",
}
_ANY_ARRAY = ("*void", "*x8")


def _stated(declaration: str) -> str:
    if pointer := re.match(r"!tt\.ptr<(\w*)", declaration):
        kind = "*" + _TYPES.get(pointer[1], "void")
    elif "tensordesc" in declaration.partition("<")[0]:
        return "nvTmaDesc"
    else:
        kind = _TYPES.get(re.split(r"\W", declaration)[0], "_")
    multiple = re.search(r"tt\.divisibility = (\d+)", declaration)
    return f"{kind}:{multiple[1]}" if multiple and kind.startswith(("*", "x")) else kind


def read_beside(files: Iterable[Path], name: str) -> tuple[Path, list[str]] | None:
    """Return the IR file that declares the kernel, and the types of its run-time parameters."""
    for path in (file.with_suffix(suffix) for file in files for suffix in (".ttgir", ".ttir")):
        if not path.is_file():
            continue
        text = path.read_text("utf-8", "replace")
        if header := re.search(rf'tt\.func public @"?{re.escape(name)}"?\((.*)', text):
            without_strings = re.sub(r'"(?:[^"\\]|\\.)*"', "", header[1])
            return path, list(map(_stated, re.split(r"%[\w$.-]+: ", without_strings)[1:]))
    return None


def _as_in_ir(kind: str) -> str:
    star = "*" if kind.startswith("*") else ""
    name = kind.removeprefix("*").removeprefix("k")  # `k` marks a pointer to const.
    return star + _TYPES.get(re.sub("^u", "i", name), name)


def combine(stated: str, compiled: str) -> str | None:
    """Return the caller's type with what the compiler assumed, or None if the two disagree."""
    if "_" in (stated, compiled):
        return compiled if stated == "_" else stated
    kind = stated.partition(":")[0]
    compiled_kind, colon, multiple = compiled.partition(":")
    pair = _as_in_ir(kind), compiled_kind
    either_takes_any = all(each.startswith("*") for each in pair) and set(pair) & set(_ANY_ARRAY)
    if pair[0] != pair[1] and not either_takes_any and pair != ("bytes[128]", "nvTmaDesc"):
        return None
    return f"{kind}:{multiple}" if colon else stated
