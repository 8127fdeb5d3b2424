"""Tunes with Triton and with Inductor, in caches that it chooses itself, and saves what it can."""

import os
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch._dynamo import package
from torch._inductor import codecache, config, remote_cache
from torch._inductor.runtime.caching import config as memoizer_config
from triton.runtime.cache import FileCacheManager

from harness import report

folder = Path(sys.argv[1])
os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
triton.knobs.cache.dir = str(folder / "triton")
sent = []


class OwnManager(FileCacheManager):
    def put(self, data, filename, binary=True):
        sent.append(filename)
        return super().put(data, filename, binary)


class Redis(remote_cache.RemoteCacheBackend):
    def __init__(self, cache_id):
        super().__init__()

    def _get(self, key):
        return None

    def _put(self, key, data):
        sent.append(f"remote {key}")


@triton.autotune(
    [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], ["n"], cache_results=True
)
@triton.jit
def fill(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), n)


x = torch.empty(1 << 16, device="cuda")
fill[(1,)](x, 2)
triton.knobs.cache.manager_class = OwnManager
fill[(1,)](x, 3)
FileCacheManager("copied").put("{}", "copied_autotuner.autotune.json", binary=False)

remote_cache.RedisRemoteCacheBackend = Redis
config.compile_threads = 1
config.autotune_remote_cache = config.fx_graph_remote_cache = True
torch.compile(lambda x: x.sin() + 1)(x)
package.DynamoCache.write({}, "precompiled")  # as caching_precompile does
codecache.LocalCache().set_value("as pad_mm and max-autotune do", value=1.0)

report(
    {
        "sent": [name for name in sent if name.startswith("remote") or "autotune" in name],
        "exported": list(torch.compiler.save_cache_artifacts()[1].autotune_artifacts),
        "memoizes": bool(memoizer_config.IS_CACHING_MODULE_ENABLED()),
        "device in graph keys": codecache.FxGraphHashDetails(None, [], {}, []).system_info[
            "device"
        ]["name"],
    }
)
