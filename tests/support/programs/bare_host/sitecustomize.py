"""Makes each interpreter see a host whose only programs are Python and Triton's own tools."""

import errno
import os
import sys
import traceback


def _audit(event, arguments):
    if event != "subprocess.Popen":
        return
    program = os.fsdecode(arguments[0])
    allowed = program == sys.executable or f"{os.sep}triton{os.sep}" in program
    if allowed:
        return
    # torch looks for ldconfig as it is imported, and does without. The launcher must not look.
    files = [frame.filename for frame in traceback.extract_stack()]
    if any(file.endswith(("nvidia/driver.py", "runtime/build.py")) for file in files):
        with open(os.environ["BARE_HOST_LOG"], "a") as log:
            print(program, file=log)
    raise FileNotFoundError(errno.ENOENT, "No such file or directory", program)


sys.addaudithook(_audit)
