"""How a command says that it has failed."""

import sys
from contextlib import suppress


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def report(command: str, error: Exception) -> None:
    with suppress(OSError):  # Standard error may be what failed.
        print(f"{command}: {describe(error)}", file=sys.stderr)
