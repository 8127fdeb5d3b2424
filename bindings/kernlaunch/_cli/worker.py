"""`kernlaunch worker`: serve compile, load and launch requests on standard input and output."""

import argparse
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("worker", help="serve kernlaunch.connect() on standard streams")
    parser.set_defaults(main=main)


def main(_: argparse.Namespace) -> int:
    from kernlaunch._worker import server

    return server.serve()
