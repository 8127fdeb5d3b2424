"""Copies of the installed Triton with edits in them, as a fork or a vendor's build would have."""

import ast
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from harness import SUPPORT

INSTALLED = Path(find_spec("triton").submodule_search_locations[0])


def _copy_sources(source, target):
    if source.endswith((".py", ".c")):
        shutil.copy2(source, target)
    else:
        os.symlink(source, target)


def make(folder, *edits):
    """Return variables that make a program import the copy. An edit is a file and a function."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(INSTALLED, folder / "triton", copy_function=_copy_sources, ignore=ignore)
    for file, edit in edits:
        path = folder / "triton" / file
        path.write_text(edit(path.read_text()))
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(SUPPORT)])}


def replacing(old, new):
    def edit(text):
        assert old in text
        return text.replace(old, new)

    return edit


def starting_with(name, statement):
    """Return an edit that makes `statement` the first of a function or class."""

    def edit(text):
        node = tree = ast.parse(text)
        for part in name.split("."):
            node = [child for child in node.body if getattr(child, "name", None) == part][-1]
        node.body[:0] = ast.parse(statement).body
        return ast.unparse(tree)

    return edit
