"""`kernlaunch worker`: serve compile, load and launch requests on standard input and output."""

import argparse

from kernlaunch._worker import server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(_: argparse.Namespace) -> int:
    return server.serve()
