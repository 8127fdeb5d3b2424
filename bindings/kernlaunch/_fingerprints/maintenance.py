"""Reading a release from its folder or wheel, showing what changed in it, and recording it."""

import difflib
import json
import os
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kernlaunch import _outputs
from kernlaunch._fingerprints import FORMAT, Build, Record, bytecode_digest, split
from kernlaunch._fingerprints.source import PythonFile


def reader(path: str, package: str) -> Callable[[str], bytes | None]:
    """`path` is a wheel, the package's folder, or the folder that holds that."""
    top: Path | zipfile.Path = Path(path)
    if zipfile.is_zipfile(path):
        top = zipfile.Path(path)
    root = top / package if (top / package / "__init__.py").is_file() else top
    if not (root / "__init__.py").is_file():
        raise ValueError(f"{path} is neither a wheel of {package} nor a folder with it")
    return lambda file: (root / file).read_bytes() if (root / file).is_file() else None


def differences(old: Build, new: Build, piece: str, labels: tuple[str, str]) -> Iterator[str]:
    file, name = split(piece)
    before, after = (build.parsed(file).lines(name) for build in (old, new))
    old_name, new_name = (f"{label}/{piece}" for label in labels)
    return difflib.unified_diff(before, after, old_name, new_name, lineterm="")


def _bytecode_digests(build: Build, pieces: Iterable[str]) -> Iterator[str]:
    for optimize in (0, 1):  # `python -O` drops assertions.
        for piece in pieces:
            file, name = split(piece)
            if isinstance(parsed := build.parsed(file), PythonFile):
                yield bytecode_digest(build.fingerprint(piece), parsed.functions(name, optimize))


def write(path: str, builds: dict[str, Build], pieces: list[str]) -> list[str]:
    """Add these releases to the record at `path`, with the bytecode that this CPython makes.

    Return the other releases in it that were recorded with another list of pieces.
    """
    _outputs.check(path, "a record of fingerprints", rb'\A{\s*"bytecode":')
    record = Record(path) if os.path.isfile(path) and os.path.getsize(path) else None
    releases, bytecode = (record.releases, record.bytecode) if record else ({}, {})
    known = set(bytecode.get(sys.implementation.cache_tag, ()))
    for version, build in builds.items():
        releases[version] = {
            "files": {file: build.file_digest(file) for file, _ in map(split, pieces)},
            "pieces": {piece: build.fingerprint(piece) for piece in pieces},
        }
        known.update(_bytecode_digests(build, pieces))
    bytecode[sys.implementation.cache_tag] = sorted(known)
    data = {"format": FORMAT, "releases": releases, "bytecode": bytecode}
    _outputs.save(path, json.dumps(data, indent=1, sort_keys=True) + "\n")
    return [version for version, entry in releases.items() if entry["pieces"].keys() != set(pieces)]
