"""Records transformer.json.gz: three training steps of a small transformer, on the CPU.

Needs PyTorch. Run it as `python record.py transformer.json.gz`.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

VOCABULARY = 4096
WIDTH = 256
BATCH = 8


def train() -> None:
    """Makes the model too, so that the trace starts with no memory held."""
    layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=4 * WIDTH, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH),
        nn.TransformerEncoder(layer, num_layers=3),
        nn.Linear(WIDTH, VOCABULARY),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for length in (128, 256, 192):
        tokens = torch.randint(VOCABULARY, (BATCH, length + 1))
        logits = model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def memory_events() -> list[dict[str, Any]]:
    """The rest of a profile is much larger, and names the machine that made it."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        train()
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder) / "profile.json"
        profiler.export_chrome_trace(str(exported))
        events = json.loads(exported.read_text(encoding="utf-8"))["traceEvents"]
    return [event for event in events if event.get("name") == "[memory]"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output: Path = parser.parse_args().output
    torch.manual_seed(0)
    text = json.dumps({"traceEvents": memory_events()}, indent=1)
    output.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
