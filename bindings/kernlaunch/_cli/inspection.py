"""`kernlaunch inspect`: print the signatures in an image."""

import argparse
import json
from pathlib import Path
from typing import Any

import kernlaunch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="PTX, a cubin, a fatbin or LLVM IR")
    parser.add_argument("--arch", help="read only what such a device would run of a fatbin")
    parser.add_argument("--json", action="store_true", help="print JSON, and not a table")


def _as_json(signature: "kernlaunch.Signature") -> dict[str, Any]:
    params = [param._asdict() for param in signature.params]
    return {**signature._asdict(), "params": params, "cpp_name": signature.cpp_name}


def _as_table(signature: "kernlaunch.Signature") -> str:
    lines = [signature.name]
    if signature.cpp_name:
        lines.append(f"  {signature.cpp_name}")
    for field, value in list(signature._asdict().items())[2:]:
        if value:
            lines.append(f"  {field.replace('_', ' ')}{'' if value is True else f': {value}'}")
    if not signature.params:
        return "\n".join([*lines, "  no parameters"])
    rows = [(i, p.kind, p.size, p.align, p.offset) for i, p in enumerate(signature.params)]
    for row in [("#", "kind", "size", "align", "offset"), *rows]:
        cells = ("-" if cell is None else cell for cell in row)
        lines.append("  {:>3}  {:<11}{:>5}{:>7}{:>8}".format(*cells))
    return "\n".join(lines)


def main(arguments: argparse.Namespace) -> int:
    kernels = kernlaunch.signatures(arguments.file, arch=arguments.arch)
    if arguments.json:
        print(json.dumps({name: _as_json(each) for name, each in kernels.items()}, indent=2))
    else:
        print("\n\n".join(map(_as_table, kernels.values())) or "The image has no kernels.")
    return 0
