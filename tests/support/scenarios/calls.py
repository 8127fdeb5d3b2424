import gc
import threading

import torch
import triton
import triton.language as tl

from scenarios import scenario
from scenarios.kernels import add, matmul, store, whole_numbers, zeros


@scenario()
def autotuned_matmul():
    configs = [triton.Config({"BM": size, "BN": size}, num_warps=4) for size in (32, 64)]
    tuned = triton.heuristics({"BK": lambda args: min(args["K"], 32)})(
        triton.autotune(configs, key=["M", "N", "K"])(matmul)
    )
    (ha, a), (hb, b) = (whole_numbers(128, 128, dtype=torch.float16) for _ in range(2))
    for _ in range(3):
        c = zeros(128, 128)
        tuned[lambda meta: (triton.cdiv(128, meta["BM"]), 128 // meta["BN"])](
            a, b, c, 128, N=128, K=128
        )
        yield c, ha.float() @ hb.float()


@scenario()
def launch_hooks():
    runtime, seen = triton.knobs.runtime, []

    def enter(metadata):
        seen.append(("enter", metadata.get()["name"]))

    def leave(metadata):
        seen.append(("exit", metadata.get()["name"]))

    out = zeros(1)
    for _ in range(2):
        store[(1,)](out, 2.0)
    runtime.launch_enter_hook.add(enter)
    runtime.launch_exit_hook.add(leave)
    store[(1,)](out, 3.0)
    runtime.launch_enter_hook.remove(enter)
    runtime.launch_exit_hook.remove(leave)
    store[(1,)](out, 4.0)
    assert seen == [("enter", "store"), ("exit", "store")]
    yield out, torch.tensor([4.0])


@scenario()
def side_stream():
    (host, x), out, stream = whole_numbers(64), zeros(64), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            compiled = add[(1,)](x, x, out, 64, BLOCK=64)
    compiled[1, 1, 1](out, x, out, 64, 64, stream=stream.cuda_stream)
    stream.synchronize()
    yield out, host * 3


@scenario()
def fresh_thread():
    out = zeros(1)
    for _ in range(2):
        store[(1,)](out, 1.5)
    thread = threading.Thread(target=store[(1,)], args=(out, 2.5))
    thread.start()
    thread.join()
    yield out, torch.tensor([2.5])


@scenario(devices=2)
def second_device():
    for device in [0, 1] * 2:
        with torch.cuda.device(device):
            out = zeros(1)
            store[(1,)](out, 0.5 + device)
        yield out, torch.tensor([0.5 + device])


def store_three(out):
    tl.store(out, 3.0)


@scenario()
def cold_load_in_graph_capture():
    kernel, out, graph = triton.jit(store_three), zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(2):
            kernel[(1,)](out)
    graph.replay()
    yield out, torch.tensor([3.0])


@scenario()
def module_unloading():
    kernel = triton.jit(store_three)
    for _ in range(3):
        out = zeros(1)
        for _ in range(2):
            kernel[(1,)](out)
        torch.cuda.synchronize()
        kernel.device_caches.clear()
        gc.collect()
        yield out, torch.tensor([3.0])
