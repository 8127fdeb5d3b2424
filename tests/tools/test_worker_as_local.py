"""The same calls, made here and through a worker, give the same bytes or the same exception."""

import array
import ctypes
import enum
import json
import math
import os
import struct
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pytest

import kernlaunch
from kernlaunch import dryrun

pytestmark = pytest.mark.in_process

PARAMETERS = {
    **{name: f".{name} p" for name in ("u8", "u16", "u32", "u64", "f32", "f64", "b32", "b64")},
    "pointer": ".u64 .ptr .global .align 4 p",
    **{f"bytes{size}": f".align 2 .b8 p[{size}]" for size in (2, 8, 16)},
    "map": ".align 64 .b8 p[128]",
}
PTX = ".version 8.0\n.target sm_90\n.address_size 64\n" + "".join(
    f".visible .entry k_{name}(.param {parameter}) {{ ret; }}\n"
    for name, parameter in PARAMETERS.items()
)
STATED = {
    "u8": ["i1", "i8", "u8"],
    "u16": ["fp16", "bf16", "i16"],
    "b32": ["i32", "u32", "fp32", "i32:16"],
    "b64": ["i64", "u64", "fp64", "*fp32"],
}


class Real(float):
    pass


class Index:
    def __index__(self):
        return 7


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int32), ("b", ctypes.c_float))


VALUES = [
    *(None, True, 0, 2, -1, 255, 2**31, -(2**31), 2**63, 2**64, 10**5000, enum.IntEnum("E", "a").a),
    *(0.1, -0.0, 1e6, 1e39, 1e-45, math.inf, math.nan, -math.nan, Real(1.5), Index()),
    struct.unpack("d", bytes.fromhex("0000000000adfaff"))[0],  # a NaN with a payload
    *(Fraction(1, 3), Decimal("0.5"), 1j, "2", [1], (1, 2), object()),
    *(np.float16(2), np.float16("-nan"), np.float32(0.1), np.float64(0.1), np.longdouble(1)),
    *(np.bool_(True), np.int8(-3), np.uint32(5), np.int64(-5), np.complex64(1 + 2j)),
    *(
        np.array(3, "i4"),
        np.zeros(2, "f4"),
        np.arange(4, dtype="f4"),
        np.arange(8, dtype="f4")[::2],
    ),
    *(np.array([(1, 2.5)], "i4,f4")[0], Pair(1, 2.5), array.array("f", [1, 2])),
    *(ctypes.c_float(0.1), ctypes.c_int16(-2), ctypes.c_void_p(64), ctypes.c_char(b"a")),
    *(b"ab", b"abcd", b"abcdefgh", bytearray(8), bytes(range(16)), bytes(128)),
]


class Side:
    """The local API or a worker's, and the trace of its driver."""

    def __init__(self, api, trace):
        self.api, self._trace = api, trace
        self.module = api.load(PTX)

    def outcome(self, call):
        """The class of what the call raises. Or else its result, and what it launched."""
        self._trace.seek(0, os.SEEK_END)
        try:
            result = call(self.api, self.module)
        except Exception as error:
            return type(error)
        launches = [e for e in map(json.loads, self._trace) if e["event"] == "launch"]
        fields = ("params", "grid", "block", "shared", "attributes")
        return result, [[launch[field] for field in fields] for launch in launches]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    trace = tmp_path_factory.mktemp("worker") / "trace"
    with (
        kernlaunch.connect(env=dryrun.environment(trace=trace)) as worker,
        open(os.environ["KERNLAUNCH_DRY_RUN_TRACE"]) as local_trace,
        open(trace) as remote_trace,
    ):
        sides = Side(kernlaunch, local_trace), Side(worker, remote_trace)
        yield lambda call: [side.outcome(call) for side in sides]


def assert_alike(outcomes, calls):
    results = {index: outcomes(call) for index, call in enumerate(calls)}
    assert {index: both for index, both in results.items() if both[0] != both[1]} == {}
    assert {isinstance(local, type) for local, _ in results.values()} == {True, False}


@pytest.mark.parametrize(
    ("name", "stated"),
    [(name, stated) for name in PARAMETERS for stated in [None, *STATED.get(name, [])]],
)
def test_values(outcomes, name, stated):
    def launching(value):
        return lambda _, module: module[f"k_{name}"].bind(1, 1, signature=stated)(value)

    # A host array is no pointer on either side, but only the local driver can say why.
    may_point = name in ("u64", "b64", "pointer", "bytes8") and stated in (None, "*fp32")
    arrays = [value for value in VALUES if may_point and isinstance(value, np.ndarray)]
    for local, remote in map(outcomes, map(launching, arrays)):
        assert (local in (TypeError, ValueError), remote) == (True, TypeError)
    others = [value for value in VALUES if not any(value is each for each in arrays)]
    assert_alike(outcomes, map(launching, others))


def test_a_bad_bind_raises_at_once(outcomes):
    def binding(*shape, **options):
        return lambda _, module: callable(module["k_u32"].bind(*shape, **options))

    calls = [binding(grid, 1) for grid in (0, -1, 2**31, 1.5, math.nan, (), (1,) * 4, "1", None)]
    calls += [
        binding(grid, 1) for grid in (np.int64(2), [Index(), 2], np.ones(2, int), range(1, 3))
    ]
    calls += [binding(1, block) for block in (None, 0, 2048, (32, 32, 2), (4, 4))]
    for option, values in {
        "shared": [-1, 1 << 20, np.int32(64), 1.0],
        "cluster": [0, 2, 64],
        "cooperative": [np.True_, "yes"],
        "stream": [None],
        "signature": ["fp64", "i32, i32", "nonsense", "i32"],
        "no_such": [1],
    }.items():
        calls += [binding(2, 1, **{option: value}) for value in values]
    calls.append(lambda _, module: module["k_u32"][1, 1, 1])
    assert_alike(outcomes, calls)


def test_a_bound_launch_keeps_its_grid_and_its_types(outcomes):
    def change_the_grid(_, module):
        launch = module["k_u32"].bind(grid := [2, 3], 1)
        grid[0] = 5
        launch(1)

    def state_twice(_, module):
        module["k_b32"].with_signature("fp32").with_signature("_")[1, 1](2)

    assert_alike(outcomes, [change_the_grid, state_twice, lambda _, m: m["k_u32"][1, 1](1, 2)])


def test_buffers(outcomes):
    def passing(*source, stated):
        def call(api, module):
            module["k_b64"].bind(0, 1, signature=stated)(api.Buffer(*source))

        return call

    def copying(data, method="write", **options):
        def call(api, _):
            buffer = api.Buffer(np.arange(4, dtype="f4"))
            getattr(buffer, method)(data, **options)
            return buffer.shape, buffer.dtype, buffer.read()

        return call

    sources = [(16,), (4, "float32"), (4, "float16"), (np.zeros((2, 2), "i4"),), ((), "float32")]
    calls = [passing(*s, stated=stated) for s in sources for stated in ("*fp32", "*i8", "fp64")]
    for data in (np.ones(4, "f4"), np.ones(2), np.ones(8, "f4")[::2], bytes(4), bytes(20), [1]):
        calls += [copying(data), copying(data, "read_into")]
    calls += [copying(bytes(4), offset=offset) for offset in (np.int64(4), 13, 1.0)]
    calls.append(copying(bytes(4), stream=None))
    assert_alike(outcomes, calls)


def test_tensor_maps(outcomes):
    def mapping(box, **options):
        def call(api, _):
            made = api.TensorMap(api.Buffer((64, 64), "float16"), box, **options)
            return made.base.shape

        return call

    calls = [mapping(box) for box in ([8, 8], (np.int32(8), 8), [8], [8, 1], [512, 8])]
    for option, values in {
        "shape": [None, (32, 32), (128, 128)],
        "dtype": [None, np.float32, "nonsense"],
        "swizzle": [7, 32],
        "strides": [(64, 2), (128, 1)],
        "nan_fill": [np.True_],
        "no_such": [1],
    }.items():
        calls += [mapping([8, 16], **{option: value}) for value in values]
    assert_alike(outcomes, calls)


def test_compiling(outcomes):
    source = '#include "a.h"\ntemplate <int N> __global__ void k(int* p) { *p = A + B + N; }'
    headers = MappingProxyType({"a.h": "#define A 1"})

    def compiling(*flags):
        def call(api, _):
            options = {"headers": headers, "options": iter(flags), "instantiate": {"k<1>"}}
            return api.load(api.compile(source, "sm_90", **options))["k<1>"].signature

        return call

    assert_alike(outcomes, [compiling("-DB=2"), compiling(), compiling("-DB=2", "-dlto")])
