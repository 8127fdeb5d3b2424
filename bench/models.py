"""Whole models, with random weights. Each entry of MODELS returns the step that is repeated."""

from collections.abc import Callable

import torch
from liger_kernel.transformers import apply_liger_kernel_to_llama
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache


def llama_decode() -> Callable[[], object]:
    apply_liger_kernel_to_llama()
    config = LlamaConfig(
        vocab_size=1024,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=4,
        num_attention_heads=4,
    )
    model = LlamaForCausalLM(config).to("cuda", torch.bfloat16).eval()
    cache = StaticCache(config=config, max_cache_len=128)
    token = torch.zeros(1, 1, dtype=torch.int64, device="cuda")

    @torch.no_grad()
    def step() -> object:
        cache.reset()  # Otherwise the repeats would run past its end.
        return model(token, past_key_values=cache)

    return step


MODELS = {"Llama with Liger, decode": llama_decode}
