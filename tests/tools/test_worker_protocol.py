"""The worker's protocol, spoken directly, as a client in another language would speak it."""

import json
import subprocess
import sys

import pytest

from harness import ROOT, clean_environment
from kernlaunch import dryrun
from kernlaunch._worker.protocol import MAX_LINE, MAX_PAYLOAD

HELLO = b'{"op": "hello", "version": 1}\n'


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, *(arguments or ["-m", "kernlaunch", "worker"])],
        env=dryrun.environment(base=clean_environment()),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def replies_to(data, *arguments):
    with start(*arguments) as worker:
        output, _ = worker.communicate(data)
    assert worker.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


def test_the_documented_exchange():
    with start() as worker:

        def ask(payload=b"", **request):
            size = {"bytes": len(payload)} if payload else {}
            worker.stdin.write(json.dumps(request | size).encode() + b"\r\n" + payload)
            worker.stdin.flush()
            return json.loads(worker.stdout.readline())

        module = ask((ROOT / "examples/saxpy.ptx").read_bytes(), op="load")["module"]
        x = ask(op="alloc", size=4)
        assert ask(b"a\nb\0", op="write", **x) == {}
        launch = {"op": "launch", "module": module, "kernel": "saxpy", "grid": 1, "block": [32, 1]}
        assert ask(**launch, args=[1, 2.0, x, x]) == {}
        assert ask(op="read", size=3, offset=1, **x) == {"bytes": 3}
        assert worker.stdout.read(3) == b"\nb\0"
        assert ask(op="free", handles=[x["buffer"]]) == {}
        assert "has no buffer" in ask(**launch, args=[1, 2.0, x, x])["error"]["message"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"\xff{\n", "not JSON"),
        (lambda: b'{"op": "alloc", "si\n', "not JSON"),
        (lambda: b"[" * 100_000 + b"\n", "not JSON"),
        (lambda: b"[]\n", "a JSON object"),
        (lambda: b'{"op": "_keep"}\n', "`op` is one of"),
        (lambda: b'{"op": "alloc"}\n', "size"),
        (lambda: b'{"op": "alloc", "size": -1}\n', "-1"),
        (lambda: b'{"op": "hello", "version": 2}\n', "speaks version 1"),
        (lambda: b'{"op": "write", "bytes": -1}\n', "`bytes` is"),
        (lambda: b'{"op": "write", "buffer": 1, "bytes": 2}\n{\n', "has no buffer"),
        (lambda: b"x" * (2 * MAX_LINE + 5) + b"\n", str(MAX_LINE)),
        (lambda: b'{"bytes": %d}\n' % (MAX_PAYLOAD + 1) + bytes(MAX_PAYLOAD + 1), str(MAX_PAYLOAD)),
    ],
)
def test_a_bad_request_gets_an_error_and_the_worker_goes_on(make, message):
    refusal, greeting = replies_to(make() + HELLO)
    assert message in refusal["error"]["message"]
    assert greeting["version"] == 1


def test_truncated_bytes_get_an_error():
    (refusal,) = replies_to(b'{"op": "load", "bytes": 100}\nabc')
    assert "after 3 of the request's 100 bytes" in refusal["error"]["message"]


def test_what_is_printed_stays_out_of_the_replies(capfd):
    """The driver prints for a kernel as this does: with C's printf, while a request is served."""
    code = """if True:
        import ctypes
        from kernlaunch._worker import server
        libc = ctypes.CDLL(None)
        server.Session.alloc = lambda _: {"printed": libc.printf(b"noise") + libc.fflush(None)}
        server.serve()"""
    assert replies_to(b'{"op": "alloc"}\n', "-c", code) == [{"printed": 5}]
    assert "noise" in capfd.readouterr().err
