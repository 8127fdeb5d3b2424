"""`kernlaunch compile`: CUDA C++ to PTX, a cubin or SASS."""

import argparse
import sys
from pathlib import Path
from typing import Any

import kernlaunch

_KINDS = ("ptx", "cubin", "sass")


def _kinds(text: str) -> list[str]:
    asked = [kind.strip() for kind in text.split(",")]
    if set(asked) - set(_KINDS):
        raise argparse.ArgumentTypeError(f"choose among {','.join(_KINDS)}")
    return [kind for kind in _KINDS if kind in asked]


def register(commands: Any) -> None:
    parser = commands.add_parser("compile", help="compile CUDA C++ with NVRTC")
    parser.add_argument("file", type=Path)
    parser.add_argument("--arch", help="such as sm_90a; by default, the current device's")
    parser.add_argument("--emit", type=_kinds, default=["cubin"], help="any of ptx,cubin,sass")
    parser.add_argument("-o", "--output", type=Path, metavar="STEM", help="default: FILE's own")
    listed: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--instantiate", metavar="NAME", help="a template kernel", **listed)
    parser.add_argument("--option", help="for NVRTC, as in --option=-DSIZE=4", **listed)
    parser.set_defaults(main=main)


def main(arguments: argparse.Namespace) -> int:
    source: Path = arguments.file
    try:
        compiled = kernlaunch.compile(
            source.read_text(encoding="utf-8", errors="surrogateescape"),
            arguments.arch,
            options=[f"-I{source.parent}", *arguments.option],
            instantiate=arguments.instantiate,
            name=str(source),
        )
        sys.stderr.write(compiled.log)
        # SASS comes last, so that the others are written even where nvdisasm is missing.
        for kind in arguments.emit:
            contents = compiled.sass() if kind == "sass" else getattr(compiled, kind)
            target = Path(f"{arguments.output or source.with_suffix('')}.{kind}")
            if not contents or target.resolve() == source.resolve():
                raise ValueError(f"{target} would be {'the source' if contents else 'empty'}")
            target.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            print(target)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        needs_arch = not arguments.arch and "driver" in str(error)
        print(f"kernlaunch compile: {error}" + "\nOr give --arch." * needs_arch, file=sys.stderr)
        return 1
    return 0
