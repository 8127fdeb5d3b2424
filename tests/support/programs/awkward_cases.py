"""Cases for `kernlaunch bench` that go wrong in each way. As a script, it runs bench on them."""

import os
import sys
import time

if __name__ == "__main__":
    from kernlaunch._bench import runner
    from kernlaunch._cli import main

    runner.CASES = "programs.awkward_cases"
    sys.exit(main())

import kernlaunch
from kernlaunch._bench.cases import CASES as REAL
from kernlaunch._bench.cases import like_five, plain


def left_to_stock():
    kernlaunch.uninstall()
    return plain(5)


CASES = {
    "launches nothing": lambda: like_five("pass"),
    "crashes": lambda: os._exit(9),
    "left to stock": left_to_stock,
    "stream in a tuple": REAL["compiled.run, 58 arguments, from a tuple"],
    "hangs": lambda: time.sleep(600),
}
