"""Trains a Llama on a GPU, eager and compiled with graphs: on weir, and on expandable segments."""

import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from typing import Any

from rows import Row

STEPS = 12


def train(allocator: str, mode: str) -> dict[str, Any]:
    import torch
    import transformers

    import weir

    if allocator == "weir":
        weir.use_in_pytorch("cuda")
    torch.manual_seed(0)
    shape = transformers.LlamaConfig(
        num_hidden_layers=4, hidden_size=2048, intermediate_size=7168, num_attention_heads=16
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    forward = torch.compile(model, backend="cudagraphs") if mode == "graphs" else model
    losses, seconds = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        words = torch.randint(shape.vocab_size, (8, 1024), device="cuda")
        loss = forward(words, labels=words, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    held = torch.cuda.max_memory_reserved()
    return {"losses": losses, "time": statistics.median(seconds[STEPS // 2 :]), "memory": held}


def compare(mode: str) -> None:
    environment = os.environ | {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, __file__, each, mode], env=environment))
        for each in ("weir", "expandable")
    )
    for losses in zip(ours["losses"], theirs["losses"], strict=True):
        # A GPU does not always add in the same order.
        if not math.isclose(*losses, rel_tol=1e-2):
            sys.exit(f"the losses differ: {losses}")
    for what in ("time", "memory"):
        Row("Llama", f"{mode}: {what} over expandable", ours[what] / theirs[what], 1).report()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(train(*sys.argv[1:])))
    elif importlib.util.find_spec("transformers") is None:
        print("Llama is skipped, since transformers is not installed")
    else:
        compare("eager")
        compare("graphs")
