"""The profiler's recorder, in a process that may fork and have its files limited."""

import os
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import kernlaunch
from full_disk import files_limited_to
from harness import report
from kernlaunch import dryrun


def launches_of(*names):
    entries = "".join(f".visible .entry {name}() {{ ret; }}\n" for name in names)
    module = kernlaunch.load(f".version 8.0\n.target sm_80\n.address_size 64\n{entries}")
    return [module[name][1, 1] for name in names]


def launch():
    launches_of("k")[0]()


def count(profile):
    return sum(kernel.launches for kernel in profile.report.kernels)


def many_children():
    """This comes first, since a child that is forked after CUDA has started cannot use it."""
    with kernlaunch.profile(quiet=True) as profile:
        for _ in range(20):
            if os.fork() == 0:
                try:
                    launch()
                finally:
                    os._exit(0)
            os.wait()
        size = sum(path.stat().st_size for path in Path(os.environ["KERNLAUNCH_PROFILE"]).iterdir())
    return {"launches": count(profile), "bytes": size}


def child_leaves_the_block():
    with kernlaunch.profile(quiet=True) as profile:
        launch()
        if child := os.fork():
            os.wait()
            launch()
    if not child:
        os._exit(0)
    return count(profile)


def nested():
    with kernlaunch.profile(quiet=True) as outer:
        launch()
        with kernlaunch.profile(quiet=True) as inner:
            launch()
            launch()
        launch()
    return count(inner), count(outer)


def long_names():
    first, second = launches_of("k" * 5000 + "a", "k" * 5000 + "b")
    with kernlaunch.profile(quiet=True) as profile:
        first()
        second()
        second()
    return {kernel.name[5000:]: kernel.launches for kernel in profile.report.kernels}


def many_names():
    launches = launches_of(*(f"k{i}" for i in range(2100)))
    with kernlaunch.profile(quiet=True) as profile:
        for each in launches:
            each()
    return len(profile.report.kernels)


def room_for_few_events():
    (loaded,) = launches_of("k")
    with kernlaunch.profile(quiet=True) as profile, dryrun.instant(), files_limited_to(16_384):
        for _ in range(1000):
            loaded()
    return {
        "launches": count(profile),
        "events": len(profile.report.events),
        "dropped": profile.report.dropped_events,
        "incomplete": profile.report.incomplete,
    }


def no_room():
    (loaded,) = launches_of("k")
    with kernlaunch.profile(quiet=True) as profile, dryrun.instant(), files_limited_to(0):
        loaded()
    return str(profile.report)


def no_folder():
    with mock.patch("tempfile.tempdir", "/proc/absent"), kernlaunch.profile(quiet=True) as profile:
        launch()
    return str(profile.report)


def failed_saves():
    with kernlaunch.profile(quiet=True) as profile:
        launch()
    left = []
    for save in (profile.report.save_json, profile.report.save_timeline, profile.report.save_html):
        with tempfile.NamedTemporaryFile() as file:
            (path := Path(file.name)).write_text("earlier")
            try:
                with files_limited_to(50):
                    save(path)
            except OSError:
                left.append(path.read_text())
    return left


def outcome(case):
    try:
        return case()
    except Exception:  # So that one case's failure is only its own test's.
        return traceback.format_exc()


cases = [many_children, child_leaves_the_block, nested, long_names, many_names]
cases += [room_for_few_events, no_room, no_folder, failed_saves]
report({case.__name__: outcome(case) for case in cases})
