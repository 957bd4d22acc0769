"""Full-size PyTorch jobs. Their shapes come from a seed and never from a tensor's values, so they
allocate the same on the stand-in, where no kernel runs, as on a GPU."""

from collections import deque
from collections.abc import Callable
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

Job = Callable[[Random], None]
HEAD = 128


def fresh(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda")


def built(make: Callable[[], nn.Module]) -> nn.Module:
    with torch.device("meta"):
        model = make().bfloat16()
    return model.to_empty(device="cuda")


def fit(model: nn.Module, steps: int, loss: Callable[[], Tensor]) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


class Layer(nn.Module):  # type: ignore[misc, unused-ignore]
    """Of a decoder. It forms its attention scores in full."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, past: list[Tensor] | None = None) -> Tensor:
        queries, keys, values = (
            part.unflatten(2, (-1, HEAD)).transpose(1, 2)
            for part in self.mix(self.norm(x)).chunk(3, dim=2)
        )
        if past is not None:
            known = past or [keys[:, :, :0]] * 2
            past[:] = keys, values = (
                torch.cat([known[0], keys], 2),
                torch.cat([known[1], values], 2),
            )
        x = x + self.merge(((queries @ keys.mT).softmax(3) @ values).transpose(1, 2).flatten(2))
        result: Tensor = x + self.narrow(functional.gelu(self.widen(self.norm(x))))
        return result


def decoder(layers: int, width: int, words: int) -> nn.ModuleList:
    parts = built(
        lambda: nn.ModuleList([*(Layer(width) for _ in range(layers)), nn.Linear(width, words)])
    )
    assert isinstance(parts, nn.ModuleList)
    return parts


def equal_steps(random: Random) -> None:
    """A decoder is trained on batches of one shape."""
    model, length = decoder(12, 1536, 50304), 128 * random.randint(7, 10)

    def loss() -> Tensor:
        x = fresh(12, length, 1536)
        for part in model:
            x = part(x)
        return x.float().log_softmax(2).mean()

    fit(model, 3, loss)


def ragged_steps(random: Random) -> None:
    """Each batch has another shape, and activations are computed again."""
    model = decoder(6, 3072, 151936)

    def loss() -> Tensor:
        x = fresh(random.randint(2, 6), random.randint(300, 2600), 3072)
        for part in model:
            x = checkpoint(part, x, use_reentrant=False)
        return x.float().log_softmax(2).mean()

    fit(model, 10, loss)


def serving(random: Random) -> None:
    """Batches of requests overlap, and the cache of each grows with every word."""
    torch.set_grad_enabled(False)
    *layers, head = decoder(8, 4096, 32000)
    running: deque[tuple[int, list[list[Tensor]]]] = deque(maxlen=4)

    def step(batch: int, length: int, caches: list[list[Tensor]]) -> None:
        x = fresh(batch, length, 4096)
        for layer, past in zip(layers, caches, strict=True):
            x = layer(x, past)
        head(x[:, -1])

    for _ in range(8):
        running.append((random.randint(4, 32), [[] for _ in layers]))
        step(running[-1][0], random.randint(128, 1536), running[-1][1])
        for batch, caches in list(running) * 3:
            step(batch, 1, caches)


def meshes(random: Random) -> None:
    """Messages pass along the edges of a new mesh in each step."""
    model = built(lambda: nn.ModuleList(nn.Linear(512, 256) for _ in range(10)))

    def loss() -> Tensor:
        nodes = fresh(random.randint(40_000, 400_000), 256)
        degree = random.randint(4, 9)
        for layer in model.children():
            ends = nodes.repeat(degree, 1)
            messages = layer(torch.cat([ends, ends * 2], 1)).relu()
            nodes = nodes + messages.unflatten(0, (degree, -1)).sum(0)
        return nodes.float().mean()

    fit(model, 10, loss)


def pyramids(random: Random) -> None:
    """A convolutional detector sees its pictures at a random scale."""
    model = built(
        lambda: nn.ModuleList(nn.Conv2d(48 << n, 96 << n, 3, padding=1) for n in range(4))
    )

    def loss() -> Tensor:
        side = 32 * random.randint(16, 44)
        x, levels = fresh(16, 48, side, side * random.choice((3, 4)) // 4), []
        for layer in model.children():
            x = functional.max_pool2d(layer(x).relu(), 2)
            levels.append(x.float().square().mean())
        return torch.stack(levels).sum()

    fit(model, 12, loss)


def offloading(random: Random) -> None:
    """A second stream brings each layer's weights while the first still computes."""
    computing, loading = torch.cuda.current_stream(), torch.cuda.Stream()
    resident = [fresh(8192, 28672) for _ in range(8)]
    for _ in range(8):
        x = fresh(random.randint(2048, 49152), 8192)
        for kept in resident:
            with torch.cuda.stream(loading):
                brought = fresh(28672, 8192)
            computing.wait_stream(loading)
            brought.record_stream(computing)
            x = x + functional.gelu(x @ kept) @ brought
            loading.wait_stream(computing)
        torch.cuda.synchronize()


def growth(random: Random) -> None:
    """Seven eighths of the card are filled, which is 70 GiB of an H100."""
    left, kept = torch.cuda.get_device_properties(0).total_memory // 8 * 7, []
    while left > 0:
        kept.append(fresh(min(random.randint(1, 256) << 19, left // 2 + 1)))
        left -= kept[-1].nbytes


JOBS: dict[str, Job] = {
    job.__name__: job
    for job in (equal_steps, ragged_steps, serving, meshes, pyramids, offloading, growth)
}
