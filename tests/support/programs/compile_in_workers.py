"""Runs the torch.compile scenario once Inductor's workers are up, and counts what they compiled."""

import sys
import time

from torch._inductor.async_compile import AsyncCompile

import kernlaunch
import scenarios
from harness import report

if "--install" in sys.argv:
    kernlaunch.install()

# Inductor compiles in this process for as long as its pool is starting.
deadline = time.monotonic() + 300
while not AsyncCompile.use_process_pool():
    assert time.monotonic() < deadline
    time.sleep(0.1)

pool, jobs = AsyncCompile.process_pool(), []
submit = pool.submit
pool.submit = lambda *args, **kwargs: jobs.append(submit(*args, **kwargs)) or jobs[-1]
list(scenarios.load()["compiled_model"].run())
report({"compiled_in_workers": sum(job.exception() is None for job in jobs)})
