"""kernlaunch beside every peer that installs, on the dry-run driver. `make bench` runs this."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernlaunch._bench import output
from kernlaunch._bench.runner import BenchError, Worker, compare, environment, header

DISPATCHED = [
    *("0 arguments", "5 arguments", "19 arguments", "58 arguments, from a tuple"),
    *("58 arguments, written out", "15 arguments, all by keyword", "Callable grid with cdiv"),
    *("Autotune under 2 heuristics", "3 TMA descriptors"),
]
FBTRITON_FASTEST = [
    "TRITON_ENABLE_C_CACHE",
    "TRITON_USE_C_DISPATCHER",
    "TRITON_AUTOTUNE_USE_C_CACHE",
]
PACKAGES = ["fbtriton", "apache-tvm-ffi", "cuda-core", "cuda-bindings", "cupy-cuda13x"]
ROUNDS = 21


def versions(python: str) -> list[str]:
    code = "from importlib.metadata import *\nfor d in distributions(): print(d.name, d.version)"
    lines = subprocess.check_output([python, "-c", code], text=True).splitlines()
    return [line for line in lines if line.split()[0] in PACKAGES]


def rows_of(
    peer: str, theirs: Worker, ours: Worker, calls: dict[str, tuple[str, str]]
) -> Iterator[Any]:
    for call, (their_case, our_case) in calls.items():
        try:
            row = compare((theirs, their_case), (ours, our_case), ROUNDS)
        except BenchError as error:
            print(f"{peer} cannot run {call!r}: {error}")
        else:
            yield row | {"call": f"{peer}: {call}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fbtriton", required=True, help="a Python whose Triton is fbtriton")
    parser.add_argument("--save", type=Path, required=True, help="the stem of a .json and an .svg")
    arguments = parser.parse_args()
    results, rows = header(dry_run=True), []
    with tempfile.TemporaryDirectory() as cache:
        shared = {
            "TRITON_CACHE_DIR": cache,
            "TVM_FFI_CACHE_DIR": cache,
            "PYTHONPATH": str(Path(__file__).parent),
        }
        on, off = (environment(switch, dry_run=True, **shared) for switch in (True, False))
        calls = {call: (call, call) for call in DISPATCHED}
        fastest = off | dict.fromkeys(FBTRITON_FASTEST, "1")
        with Worker(on) as ours:
            about = ours.ask("describe")
            with Worker(off) as stock:
                rows += rows_of("Triton", stock, ours, calls)
            with Worker(fastest, python=arguments.fbtriton) as fbtriton:
                rows += rows_of("fbtriton", fbtriton, ours, calls)
        with Worker(on, "peer_cases") as ours:
            by_peer: dict[str, dict[str, tuple[str, str]]] = {}
            for case in ours.ask("describe")["cases"]:
                peer, shape = case.split(": ")
                by_peer.setdefault(peer, {})[shape] = case, f"kernlaunch: {shape}"
            del by_peer["kernlaunch"]
            for peer, calls in by_peer.items():
                with Worker(off, "peer_cases") as theirs:
                    rows += rows_of(peer, theirs, ours, calls)
    installed = sorted({*versions(sys.executable), *versions(arguments.fbtriton)})
    results |= {"software": ", ".join([about["software"], *installed]), "rows": rows}
    print(output.as_text(results, "Peer"))
    arguments.save.with_suffix(".json").write_text(json.dumps(results, indent=1))
    arguments.save.with_suffix(".svg").write_text(output.as_chart(results, "the peer"))


if __name__ == "__main__":
    main()
