"""The layers of ordinary models dry-run, forwards and backwards, by their route on a GPU."""

from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.in_process


def attention(q):
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return functional.scaled_dot_product_attention(q, q, q, is_causal=True)


def library_calls(driver):
    return [event["kernel"] for event in driver.events("library_launch")]


@pytest.mark.parametrize(
    ("layer", "shape", "dtype", "expected"),
    [
        (attention, (2, 4, 128, 64), torch.bfloat16, "cudnnBackendExecute"),
        (nn.Conv2d(3, 8, 3), (2, 3, 16, 16), torch.bfloat16, "cudnnBackendExecute"),
        (nn.ConvTranspose3d(3, 8, 3), (2, 3, 4, 4, 4), torch.float32, "cudnnBackendExecute"),
        (nn.BatchNorm2d(3), (2, 3, 16, 16), torch.float32, "cudnnBatchNormalizationBackwardEx"),
        (nn.GRU(8, 16, 2, dropout=0.1), (4, 2, 8), torch.float32, "cudnnRNNBackwardData_v8"),
        (torch.fft.irfft, (4, 9), torch.complex64, "cufftXtExec"),
        (lambda x: (x @ x).real, (8, 8), torch.complex64, "cublasCgemm_v2"),
    ],
    ids=["attention", "conv", "transposed conv", "batch norm", "GRU", "FFT", "complex product"],
)
def test_a_layer_runs_on_nvidias_libraries(driver, layer, shape, dtype, expected):
    if isinstance(layer, nn.Module):
        layer.to("cuda", dtype)
    output = layer(torch.empty(shape, dtype=dtype, device="cuda", requires_grad=True))
    output[0].sum().backward()
    assert expected in library_calls(driver)


@pytest.mark.parametrize(
    "options", [{}, {"bias": False}, {"bidirectional": True, "proj_size": 4}], ids=str
)
def test_a_recurrent_networks_weights_fill_one_buffer_without_overlap(options):
    weights = sorted(nn.LSTM(6, 8, 3, **options).cuda().parameters(), key=torch.Tensor.data_ptr)
    assert len({weight.untyped_storage().data_ptr() for weight in weights}) == 1
    for first, second in pairwise(weights):
        assert first.data_ptr() + first.nbytes <= second.data_ptr()


@pytest.mark.parametrize("length", [1, 1_000_000])
@pytest.mark.parametrize(
    "select",
    [
        torch.nonzero,
        torch.unique,
        torch.unique_consecutive,
        lambda x: x.unique(return_counts=True)[0],
        lambda x: x.masked_select(x > 0),  # as printing a tensor does
    ],
    ids=["nonzero", "unique", "consecutive", "counts", "masked"],
)
def test_a_count_is_not_read_from_an_earlier_tensors_bytes(select, length):
    with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        x = torch.empty(length, device="cuda")
        earlier = [torch.full((128,), 7).cuda() for _ in range(64)]
        del earlier
        assert len(select(x)) == 0
        del x
