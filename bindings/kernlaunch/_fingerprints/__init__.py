"""Proving that pieces of another package are the ones that kernlaunch was written against.

A piece is a whole C file, such as "nvidia/driver.c", or a name in a Python file, such as
"runtime/jit.py:JITFunction.run". Its fingerprint is a digest of its source (see source.py), and a
record holds the fingerprints of each known release.

Parsing takes too long for every start, so the record also holds two shortcuts: a digest of each
whole file, and a digest of the bytecode that each CPython makes of each piece. Neither can refuse
anything. Where one does not match, the source is parsed or compiled.
"""

import json
import sys
from collections.abc import Callable, Iterable
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from kernlaunch._fingerprints.hashing import digest
from kernlaunch._fingerprints.source import CFile, PythonFile

FORMAT = 1


def split(piece: str) -> tuple[str, str]:
    """Return the piece's file, and its name there, which is empty for a whole file."""
    file, _, name = piece.partition(":")
    return file, name


def describe(piece: str) -> str:
    file, name = split(piece)
    return f"{name} in {file}" if name else file


def _without_positions(value: object) -> object:
    if isinstance(value, frozenset):  # Its order changes from run to run.
        return sorted(map(ascii, value))
    if not isinstance(value, CodeType):
        return value
    return (
        value.co_code.hex(),
        value.co_exceptiontable.hex(),
        list(map(_without_positions, value.co_consts)),
        (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
        (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags),
    )


def bytecode_digest(fingerprint: str | None, functions: dict[str, CodeType]) -> str:
    """Tie a piece's source to the code of its functions, which are given by qualified name."""
    code = [(name, _without_positions(functions[name])) for name in sorted(functions)]
    return digest(ascii((sys.implementation.cache_tag, fingerprint, code)))


def own_function(value: Any, module: dict[str, Any]) -> FunctionType | None:
    """Return the function behind an attribute if `module` defined it, and nobody has wrapped it.

    Types are compared exactly, since a proxy such as wrapt's passes isinstance().
    """
    package = module["__name__"].partition(".")[0]
    if type(value) is property:
        value = value.fget
    elif type(value) in (staticmethod, classmethod):
        value = value.__func__
    elif str(type(value).__module__).partition(".")[0] == package:  # one of its own decorators
        value = getattr(value, "fn", None)
    return value if type(value) is FunctionType and value.__globals__ is module else None


def functions_in(value: object, name: str, module: dict[str, Any]) -> dict[str, CodeType]:
    """Return the code of a function, or of a class's methods, that `module` defined."""
    members = {name: value}
    if isinstance(value, type):
        members = {f"{name}.{key}": member for key, member in vars(value).items()}
    functions = {key: own_function(member, module) for key, member in members.items()}
    return {key: f.__code__ for key, f in functions.items() if f and f.__name__ != "__annotate__"}


class Record:
    """The fingerprints of a package's known releases. docs/compatibility.md has the format."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            data = json.load(file)
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f"{path} is not a record of fingerprints in format {FORMAT}")
        self.releases: dict[str, dict[str, dict[str, str | None]]] = data["releases"]
        self.bytecode: dict[str, list[str]] = data["bytecode"]

    def fingerprint(self, release: str, piece: str) -> str | None:
        """Return None for a piece that the release does not have."""
        return self.releases[release]["pieces"][piece]


class Build:
    """One copy of a package. `read` returns the bytes of a file in it, or None if there is none."""

    def __init__(
        self,
        read: Callable[[str], bytes | None],
        record: Record | None = None,
        embeds_c: Iterable[str] = (),
    ) -> None:
        self._releases = list(record.releases.values()) if record else []
        self._bytecode = record.bytecode.get(sys.implementation.cache_tag, []) if record else []
        self._embeds_c = set(embeds_c)
        self._read = cache(read)
        self.file_digest = cache(self._digest_file)
        self.parsed = cache(self._parse)
        self.fingerprint = cache(self._find_fingerprint)

    def _digest_file(self, file: str) -> str | None:
        """Vendors' builds differ from a release in their version, and often in nothing else."""
        if (data := self._read(file)) is None:
            return None
        if file == "__init__.py":
            lines = data.splitlines(keepends=True)
            data = b"".join(line for line in lines if not line.startswith(b"__version__ = "))
        return digest(data)

    def _parse(self, file: str) -> CFile | PythonFile:
        """A file that is not there has no pieces."""
        kind = PythonFile if file.endswith(".py") else CFile
        return kind(file, self._read(file) or b"")

    def _find_fingerprint(self, piece: str) -> str | None:
        file, name = split(piece)
        if (whole := self.file_digest(file)) is None:
            return None
        for release in self._releases:
            if release["files"].get(file) == whole and piece in release["pieces"]:
                return release["pieces"][piece]
        return self.parsed(file).fingerprint(name, piece in self._embeds_c)

    def compiles_to(self, piece: str, functions: dict[str, CodeType]) -> bool:
        """Return whether these functions, which are in memory, are what the piece's source says."""
        fingerprint = self.fingerprint(piece)
        in_memory = bytecode_digest(fingerprint, functions)
        if in_memory in self._bytecode:
            return True
        file, name = split(piece)
        return in_memory == bytecode_digest(fingerprint, self.parsed(file).functions(name))
