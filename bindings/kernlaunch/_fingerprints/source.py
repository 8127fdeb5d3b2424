"""Fingerprints of Python and C source, which leave out comments, docstrings and layout."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from importlib.util import decode_source
from inspect import CO_OPTIMIZED
from types import CodeType

from kernlaunch._fingerprints.hashing import digest

# Compiled at first use, by `re`: most starts parse nothing.
_C_TOKEN = r"""(?xs)
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \#[ \t]*define[ \t]+\w+\(?  # A macro takes parameters only if no space comes before them.
    | \w+ | \.\.\. | <<=? | >>=? | -> | \+\+ | -- | && | \|\| | \#\# | [-+*/%&|^<>=!]=
    | \S | \n
"""


def _c_tokens(text: str) -> list[str]:
    tokens: list[str] = []
    in_directive = False
    for match in re.finditer(_C_TOKEN, text.replace("\\\n", "")):
        token = match[0]
        if match["comment"] or (token == "\n" and not in_directive):
            continue
        if token == "\n":
            in_directive = False
        elif token[0] == "#":
            in_directive = True
            token = " ".join(["#", *token[1:].split()])
        elif token[0] == '"' and tokens and tokens[-1][0] == '"':
            token = tokens.pop()[:-1] + token[1:]  # Formatters break long strings in two.
        tokens.append(token)
    return tokens


class CFile:
    def __init__(self, file: str, data: bytes) -> None:
        self._text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n") + "\n"

    def fingerprint(self, name: str, embeds_c: bool) -> str:
        return digest(ascii(_c_tokens(self._text)))

    def functions(self, name: str) -> dict[str, CodeType]:
        return {}

    def lines(self, name: str) -> list[str]:
        return self._text.splitlines()


# Whether a name is read or written follows from where it stands, and a parameter's type hint
# changes nothing that runs.
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "annotation", "returns"}


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _format_string(node: ast.JoinedStr, embeds_c: bool) -> object:
    # CPython's releases cut the text between an f-string's fields in different places.
    text = "".join(
        str(part.value)
        if isinstance(part, ast.Constant)
        else f"_field_{digest(ascii(_canonical(part, False)))}_"
        for part in node.values
    )
    return _c_tokens(text) if embeds_c and text.count("\n") > 1 else text


def _canonical(node: object, embeds_c: bool) -> object:
    """Like ast.dump(), whose text differs from one CPython to the next."""
    if isinstance(node, list):
        return [_canonical(item, embeds_c) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):
        return "JoinedStr", _format_string(node, embeds_c)
    if not isinstance(node, ast.AST):
        return node
    # A field that a later CPython has added is empty, unless its syntax is used.
    fields = [
        (field, _canonical(value, embeds_c))
        for field, value in sorted(ast.iter_fields(node))
        if field not in _IGNORED_FIELDS and value is not None and value != []
    ]
    return type(node).__name__, fields


def _root(node: ast.AST) -> str | None:
    """Return "a" for `a`, `a[0]` or `a.b.c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _names_set_by(node: ast.AST) -> Iterator[str | None]:
    """Yield the names that a statement binds, or whose values it may change, in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
        return
    if isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute):
            yield _root(node.value.func)
    elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        yield _root(node)
    for child in ast.iter_child_nodes(node):
        yield from _names_set_by(child)


def _functions_under(code: CodeType) -> Iterator[CodeType]:
    for child in code.co_consts:
        if not isinstance(child, CodeType):
            continue
        if not child.co_flags & CO_OPTIMIZED:  # the body of a class
            yield from _functions_under(child)
        elif child.co_name.isidentifier() and child.co_name != "__annotate__":
            yield child


def _statements_by_name(owner: ast.Module | ast.ClassDef) -> dict[str | None, list[ast.stmt]]:
    scope: dict[str | None, list[ast.stmt]] = {}
    for statement in owner.body:
        for name in set(_names_set_by(statement)):
            scope.setdefault(name, []).append(statement)
    return scope


class PythonFile:
    def __init__(self, file: str, data: bytes) -> None:
        self._file = file
        self._text = decode_source(data)
        with warnings.catch_warnings(action="ignore"):  # Importing it has given them already.
            self._tree = ast.parse(self._text, file)
        self._scope = cache(_statements_by_name)
        self._compiled = cache(self._compile)

    def _statements(self, name: str) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        scopes = [self._scope(self._tree)]
        *classes, last = name.split(".")
        for part in classes:
            owners = [statement for scope in scopes for statement in scope.get(part, [])]
            scopes = [self._scope(owner) for owner in owners if isinstance(owner, ast.ClassDef)]
            # `Class.method = other`, after the class.
            found += [
                owner
                for owner in owners
                if not isinstance(owner, ast.ClassDef)
                and any(getattr(node, "attr", None) == last for node in ast.walk(owner))
            ]
        return [statement for scope in scopes for statement in scope.get(last, [])] + found

    def fingerprint(self, name: str, embeds_c: bool) -> str | None:
        statements = self._statements(name)
        for index, statement in enumerate(statements):
            if isinstance(statement, ast.ImportFrom):  # What else it imports is another matter.
                ours = [alias for alias in statement.names if name == (alias.asname or alias.name)]
                statements[index] = ast.ImportFrom(statement.module, ours, statement.level)
        return digest(ascii(_canonical(statements, embeds_c))) if statements else None

    def _compile(self, optimize: int) -> dict[str, CodeType]:
        with warnings.catch_warnings(action="ignore"):
            module = compile(self._tree, self._file, "exec", dont_inherit=True, optimize=optimize)
        return {code.co_qualname: code for code in _functions_under(module)}

    def functions(self, name: str, optimize: int = sys.flags.optimize) -> dict[str, CodeType]:
        """Return the code of this function, or of this class's methods."""
        among = self._compiled(optimize)
        return {key: code for key, code in among.items() if name in (key, key.rpartition(".")[0])}

    def lines(self, name: str) -> list[str]:
        lines = self._text.split("\n")
        shown = []
        for statement in self._statements(name):
            nodes = [statement, *getattr(statement, "decorator_list", [])]
            shown += lines[min(node.lineno for node in nodes) - 1 : statement.end_lineno]
        return shown
