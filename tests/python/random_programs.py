"""random_programs.py SEED...: runs each on PyTorch's own allocator, and writes SEED.pickle."""

import os
import random
import sys

import torch
from torch import cuda

MIB = 1 << 20


def size(chance):
    if chance.random() < 0.2:  # at an edge of the allocator's rules
        return chance.choice([1, 2, 10, 20, 32, 64]) * MIB + chance.choice([-512, -1, 0, 1, 512])
    return int(2 ** chance.uniform(0, 27.5 if chance.random() < 0.5 else 21))


def run(seed):
    chance = random.Random(seed)
    cuda.memory._record_memory_history(stacks="python")
    streams = [cuda.current_stream(), *(cuda.Stream() for _ in range(seed % 3))]
    private = cuda.MemPool()
    live = []
    for _ in range(2500):
        choice = chance.random()
        try:
            if choice < 0.003:
                cuda.empty_cache()
            elif choice < 0.01 and seed % 2:
                with cuda.use_mem_pool(private):
                    live.append(torch.empty(size(chance) // 8 + 1, dtype=torch.uint8, device=0))
            elif choice < 0.56:
                with cuda.stream(chance.choice(streams)):
                    live.append(torch.empty(size(chance), dtype=torch.uint8, device=0))
            elif live:
                live.pop(chance.randrange(len(live))).record_stream(chance.choice(streams))
        except torch.OutOfMemoryError:
            del live[:: chance.randrange(2, 5)]
    cuda.memory._dump_snapshot(f"{seed}.pickle")
    os._exit(0)


for each in sys.argv[1:]:
    if (child := os.fork()) == 0:
        run(int(each))
    assert os.waitpid(child, 0)[1] == 0
