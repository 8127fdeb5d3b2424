"""Which known release each layer's pieces come from. The version string decides nothing."""

import os
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, ModuleType

from kernlaunch._fingerprints import Build, Record, describe, functions_in, split
from kernlaunch._triton import pieces
from kernlaunch._triton.pieces import Layer
from kernlaunch._triton.release import RELEASES, Release

RECORD_PATH = os.path.join(os.path.dirname(__file__), "fingerprints.json")


@cache
def record() -> Record:
    return Record(RECORD_PATH)


def _distance(build: Build, release: str, among: list[str]) -> int:
    return sum(record().fingerprint(release, piece) != build.fingerprint(piece) for piece in among)


@cache
def _ranked(build: Build) -> list[str]:
    """Several releases may share a layer's code. We name the one that the rest is most like."""
    newest_first = list(RELEASES)[::-1]
    return sorted(newest_first, key=lambda release: _distance(build, release, pieces.PIECES))


def compare(build: Build, layer: Layer) -> tuple[str, list[str]]:
    """Return the release that this layer of a build is nearest to, and the pieces that differ."""
    known = record().fingerprint

    def differing(release: str) -> list[str]:
        # A release that lacks one of these has no code that could call it.
        return [p for p in layer.together if known(release, p) not in (None, build.fingerprint(p))]

    nearest = min(
        _ranked(build), key=lambda r: (len(differing(r)), _distance(build, r, layer.apart))
    )
    unknown = [
        piece
        for piece in layer.apart
        if all(known(release, piece) != build.fingerprint(piece) for release in RELEASES)
    ]
    return nearest, differing(nearest) + unknown


def _module_of(file: str) -> ModuleType | None:
    name = f"triton/{file}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return sys.modules.get(name)


def _read_imported(file: str) -> bytes | None:
    stem, extension = os.path.splitext(file)
    module = _module_of(f"{stem}.py")
    if (path := getattr(module, "__file__", None)) is None:
        return None
    if extension == ".c":  # Triton looks for it beside its module's real file.
        path = os.path.realpath(path)
    # Freezers name a .pyc, and keep the source beside it.
    path = os.path.splitext(path)[0] + extension
    try:
        with open(path, "rb") as source:
            return source.read()
    except OSError:
        pass
    try:
        return bytes(module.__loader__.get_data(path))  # type: ignore[union-attr]  # from a zip
    except (AttributeError, OSError):
        return None


@cache
def imported() -> Build:
    return Build(_read_imported, record(), pieces.EMBEDS_C)


@cache
def _compare_imported(layer: Layer) -> tuple[str, list[str]]:
    return compare(imported(), layer)


def release_of(layer: Layer) -> str:
    return _compare_imported(layer)[0]


def flags() -> Release:
    """Return how the imported Triton behaves. The flags of a layer that steps back go unread."""
    return RELEASES[release_of(pieces.LAUNCHER)]._replace(
        torch_free=RELEASES[release_of(pieces.SELECTION)].torch_free,
        injected_options=RELEASES[release_of(pieces.DISPATCH)].injected_options,
    )


def _in_memory(piece: str) -> tuple[object, dict[str, CodeType]]:
    """Return the piece's object, if it has one, and the code of Triton's own functions in it."""
    file, name = split(piece)
    if not name or (module := _module_of(file)) is None:
        return None, {}
    value: object = module
    for part in name.split("."):
        value = getattr(value, "__dict__", {}).get(part)
    return value, functions_in(value, name, vars(module))


def _differs_in_memory(piece: str) -> bool:
    value, functions = _in_memory(piece)
    if not functions and (piece in pieces.REPLACEABLE or piece.endswith(".c")):
        return False
    if imported().fingerprint(piece) is None:
        return value is not None
    return not imported().compiles_to(piece, functions)


def watch(layer: Layer) -> Callable[[], str | None]:
    """Return a function that gives an objection once one of this layer's functions is patched."""
    now = {p: _in_memory(p)[1] for p in layer.together + layer.apart if p not in pieces.REPLACEABLE}
    watched = {piece: functions for piece, functions in now.items() if functions}

    def find_patched() -> str | None:
        patched = [piece for piece, code in watched.items() if _in_memory(piece)[1] != code]
        return f"the program has patched {_listed(patched)}" if patched else None

    return find_patched


def _listed(found: list[str]) -> str:
    more = f" and {len(found) - 2} more" if len(found) > 2 else ""
    return (", " if more else " and ").join(map(describe, found[:2])) + more


def objection(layer: Layer) -> str | None:
    """Return why the imported Triton cannot be proved to have this layer's pieces, if it cannot."""
    release, differing = _compare_imported(layer)
    for file, _ in map(split, differing):
        if imported().file_digest(file) is None and _module_of(os.path.splitext(file)[0]):
            return f"there is no source of Triton's {file} to check"
    if differing:
        verb = "differs" if len(differing) == 1 else "differ"
        return f"{_listed(differing)} {verb} from Triton {release}, the nearest known release"
    used = [p for p in layer.together if record().fingerprint(release, p)] + layer.apart
    if changed := list(filter(_differs_in_memory, used)):
        return f"the code in memory of {_listed(changed)} is not that of the source"
    return None
