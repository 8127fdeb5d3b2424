"""A client that catches Ctrl-C to its process group. Arguments: a terminal or "", and a command."""

import os
import signal
import sys
import time

import kernlaunch

signal.signal(signal.SIGINT, signal.default_int_handler)
if terminal := sys.argv[1]:
    os.open(terminal, os.O_RDWR)  # For a session's leader, this makes it the controlling one.
worker = kernlaunch.connect(sys.argv[2:] or None)
buffer = worker.Buffer(b"kept")
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.3)  # for anything else that the signal ends
print(buffer.read().decode())
