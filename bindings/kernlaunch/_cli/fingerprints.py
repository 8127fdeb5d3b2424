"""`kernlaunch fingerprints`: what has changed in the Triton code that kernlaunch relies on."""

import argparse
import re
import zipfile
from importlib.util import find_spec

from kernlaunch._fingerprints import Build, describe, maintenance
from kernlaunch._triton import pieces, proof


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Nothing of Triton is imported. Exits with 1 if a layer would step back."
    parser.add_argument(
        "paths", nargs="*", metavar="TRITON", help="a wheel or a folder; default: the installed one"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--against", metavar="TRITON", help="also show a diff from this Triton")
    action.add_argument("--write", metavar="FILE", help="record these releases in FILE instead")


def _installed() -> str:
    spec = find_spec("triton")
    if spec is None or not spec.submodule_search_locations:
        raise ValueError("Triton is not installed, so give its wheel or folder")
    return spec.submodule_search_locations[0]


def _open(path: str) -> tuple[str, Build]:
    """Return the version, which is only a label, and the build, read from its source."""
    read = maintenance.reader(path, "triton")
    build = Build(read, embeds_c=pieces.EMBEDS_C)
    try:
        for piece in pieces.PIECES:
            build.fingerprint(piece)
    except (SyntaxError, UnicodeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: cannot read {describe(piece)}: {error}") from None
    version = re.search(rb"""__version__ *= *['"]([!-~]+)['"]""", read("__init__.py") or b"")
    return version[1].decode() if version else "unknown", build


def _show_layers(build: Build) -> bool:
    """Return whether every layer would be served."""
    stepping_back = []
    for layer in pieces.LAYERS:
        release, differing = proof.compare(build, layer)
        lacking = [needed for needed in layer.needs if needed in stepping_back]
        if differing or lacking:
            stepping_back.append(layer)
        verdict = f"differs from {release}, the nearest" if differing else f"as in {release}"
        if lacking and not differing:
            verdict += f", but needs {lacking[0]}"
        print(f"  {layer.name:<24}{verdict}")
        for piece in differing:
            known = proof.record().fingerprint(release, piece)
            change = "removed" if not build.fingerprint(piece) else "changed" if known else "added"
            print(f"    {change:<9}{describe(piece)}")
    return not stepping_back


def _show_differences(old: tuple[str, Build], new: tuple[str, Build]) -> None:
    (old_version, before), (new_version, after) = old, new
    for piece in pieces.PIECES:
        if before.fingerprint(piece) != after.fingerprint(piece):
            lines = maintenance.differences(before, after, piece, (old_version, new_version))
            print("", *lines, sep="\n")


def _write(path: str, builds: list[tuple[str, Build]]) -> None:
    if len(dict(builds)) < len(builds):
        raise ValueError("two of these Tritons have the same version")
    outdated = maintenance.write(path, dict(builds), pieces.PIECES)
    print(f"Recorded Triton {', '.join(dict(builds))} in {path}.")
    if outdated:
        print(f"The pieces have changed since {', '.join(outdated)}: record those again too.")


def main(arguments: argparse.Namespace) -> int:
    try:
        paths = arguments.paths or [_installed()]
        builds = [_open(path) for path in paths]
        old = _open(arguments.against) if arguments.against else None
    except ValueError as error:
        arguments.parser.error(str(error))
    if arguments.write:
        _write(arguments.write, builds)
        return 0
    served = True
    for path, (version, build) in zip(paths, builds, strict=True):
        print(f"Triton {version} in {path}")
        served &= _show_layers(build)
        if old:
            _show_differences(old, (version, build))
    return 0 if served else 1
