"""Records out_of_memory.pickle.gz: a small language model that runs out of memory on 8 GiB.

The allocator and its failure are those of the real PyTorch 2.11. The GPU is weir's stand-in driver,
on which no kernel runs, so the times mean nothing. After `./dev test --all`, run:

    LD_LIBRARY_PATH=build/release/standin LD_PRELOAD=libruntime.so WEIR_STANDIN_MIB=8192 \\
        build/pytorch/bin/python samples/out_of_memory.py samples/out_of_memory.pickle.gz
"""

import gzip
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

WORDS = 50_000
WIDTH = 512
BATCH = 10
LENGTHS = (384, 640, 512, 896, 768, 1088)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
            for _ in range(4)
        )
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.embed(tokens)
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        scores = self.head(hidden)
        return nn.functional.cross_entropy(scores, tokens)


def train() -> None:
    model = Model().cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in LENGTHS:
        model(torch.zeros(BATCH * length, dtype=torch.long, device="cuda")).backward()
        optimizer.step()
        optimizer.zero_grad()


def without_folders(snapshot: dict[str, Any]) -> dict[str, Any]:
    segments = snapshot["segments"]
    blocks = [block for segment in segments for block in segment["blocks"]]
    for each in (*segments, *blocks, *snapshot["device_traces"][0]):
        for frame in each["frames"]:
            _, installed, name = frame["filename"].rpartition("site-packages/")
            frame["filename"] = installed + name if installed else Path(name).name
    return snapshot


if __name__ == "__main__":
    torch.cuda.memory._record_memory_history(stacks="python", context="alloc")
    try:
        train()
    except torch.OutOfMemoryError:
        recorded = without_folders(torch.cuda.memory._snapshot())
        Path(sys.argv[1]).write_bytes(gzip.compress(pickle.dumps(recorded), mtime=0))
    else:
        sys.exit("it did not run out of memory")
