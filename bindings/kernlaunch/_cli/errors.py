"""How a command says that it has failed."""

import sys
from contextlib import suppress


def report(command: str, error: Exception) -> None:
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        message = str(error) or type(error).__name__
    with suppress(OSError):  # Standard error may be what failed.
        print(f"{command}: {message}", file=sys.stderr)
