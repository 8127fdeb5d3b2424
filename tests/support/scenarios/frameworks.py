import torch

from scenarios import scenario
from scenarios.kernels import add, whole_numbers


def _user_add(x, y):
    out = torch.empty_like(x)
    add[(x.numel() // 128,)](x, y, out, x.numel(), BLOCK=128)
    return out


@scenario()
def compiled_model():
    layers = [torch.nn.Linear(64, 128), torch.nn.GELU(), torch.nn.LayerNorm(128)]
    model = torch.nn.Sequential(*layers).requires_grad_(False)
    host, x = whole_numbers(32, 64)
    hidden = model(host)
    expected = (hidden + hidden).softmax(-1)
    model.cuda()

    @torch.compile(fullgraph=True)
    def forward(x):
        hidden = model(x)
        return _user_add(hidden, hidden).softmax(-1)

    for _ in range(2):
        yield forward(x), expected
