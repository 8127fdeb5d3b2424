"""Running a program in a process of its own on the dry-run driver, and reading what it launched."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernlaunch import dryrun

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
PROGRAMS = SUPPORT / "programs"
BY_HAND = SUPPORT / "images/by_hand.ptx"
_MARK = "REPORT "

# Without these, the first run would tune, and the second read its choices from a cache. Line
# information would put the name of Inductor's temporary folder into an image.
UNCACHED = {
    "FLA_CACHE_RESULTS": "0",
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TRITON_DISABLE_LINE_INFO": "1",
}


def report(value, **more):
    """In the program: hand a result back to the test, with kernlaunch's count of launches."""
    import kernlaunch

    line = json.dumps({"value": value, "stats": kernlaunch.stats(), **more})
    print(f"{_MARK}{line}\n", end="", flush=True)  # One write, since ranks share the pipe.


def clean_environment():
    environment = {k: v for k, v in os.environ.items() if not k.startswith("KERNLAUNCH")}
    inherited = environment.get("PYTHONPATH")
    environment["PYTHONPATH"] = f"{SUPPORT}{os.pathsep}{inherited}" if inherited else str(SUPPORT)
    environment["TRITON_DEFAULT_FP_FUSION"] = "1"  # Triton 3.9 warns when it is unset.
    return environment


def command(*arguments, **env):
    return subprocess.run(
        [sys.executable, "-m", "kernlaunch", *map(str, arguments)],
        env={**clean_environment(), **env},
        capture_output=True,
        text=True,
    )


@dataclass
class Run:
    process: subprocess.CompletedProcess
    events: list

    @property
    def reports(self):
        lines = [line for line in self.process.stdout.splitlines() if line.startswith(_MARK)]
        return [json.loads(line.removeprefix(_MARK)) for line in lines]

    @property
    def value(self):
        return self.reports[-1]["value"]

    @property
    def stats(self):
        return self.reports[-1]["stats"]

    @property
    def launches(self):
        return [event for event in self.events if event["event"] == "launch"]

    @property
    def callers(self):
        """Who called the driver, by the driver's own account. Inductor launches some itself."""
        known = {"_native": "kernlaunch", "libtorch": "torch"}
        return {
            next((who for name, who in known.items() if event["caller"].startswith(name)), "stock")
            for event in self.launches
        }

    def without_callers(self):
        events = [{k: v for k, v in event.items() if k != "caller"} for event in self.events]
        # CPython does not promise which finalisers run at exit, and Inductor's unload modules.
        while events and events[-1]["event"] == "unload":
            events.pop()
        return events


def run(*arguments, on=True, env=None, check=True, wrapper=(), python=sys.executable, **machine):
    """Run `python arguments`. `machine` goes to dryrun.environment()."""
    with tempfile.NamedTemporaryFile() as trace:
        base = {**clean_environment(), **({"KERNLAUNCH": "1"} if on else {}), **(env or {})}
        machine.setdefault("max_launches", 0)
        environment = dryrun.environment(trace=trace.name, base=base, **machine)
        if "TRITON_LIBCUDA_PATH" in base:
            environment["TRITON_LIBCUDA_PATH"] = base["TRITON_LIBCUDA_PATH"]
        process = subprocess.run(
            [*wrapper, python, *map(str, arguments)],
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert not check or process.returncode == 0, process.stdout[-2000:] + process.stderr[-6000:]
        return Run(process, list(dryrun.read_trace(trace.name)))


def assert_same_as_stock(*arguments, **options):
    """Run a program both ways, and require the same reports and the same bytes at the driver."""
    stock, ours = run(*arguments, on=False, **options), run(*arguments, **options)
    assert stock.callers - {"torch"} == {"stock"}
    assert ours.callers - {"torch"} == {"kernlaunch"}
    assert not stock.stats
    made = sum(event["caller"].startswith("_native") for event in ours.launches)
    assert sum(row["launches"] for row in ours.stats.values()) == made
    assert ours.value == stock.value
    if "KERNLAUNCH_LAUNCHER_ONLY" not in options.get("env", {}):
        assert sum(row["fast_path"] for row in ours.stats.values()) >= made / 3
    for index, pair in enumerate(
        zip(ours.without_callers(), stock.without_callers(), strict=False)
    ):
        assert pair[0] == pair[1], f"event {index}"
    assert len(ours.without_callers()) == len(stock.without_callers())
    assert not [event for event in ours.events if event["event"] == "refused"]
    return ours
