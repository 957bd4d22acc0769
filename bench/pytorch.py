"""Trains the example's transformer on weir and on PyTorch's own allocator, in alternation."""

import argparse
import ctypes.util
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from rows import Row

EXAMPLE = Path(__file__).parents[1] / "examples" / "adapters" / "with_pytorch.py"


def train(allocator: str, device: str, **environment: str) -> dict[str, Any]:
    words = [sys.executable, str(EXAMPLE), allocator, f"--device={device}"]
    found: dict[str, Any] = json.loads(subprocess.check_output(words, env=os.environ | environment))
    return found


def compare(device: str, rounds: int, threads: int) -> None:
    common = {"OMP_NUM_THREADS": str(threads)}
    peers = {"PyTorch": common}
    if device == "cpu" and (tcmalloc := ctypes.util.find_library("tcmalloc_minimal")):
        peers["tcmalloc"] = common | {"LD_PRELOAD": tcmalloc}
    runs = [
        [
            train("weir", device, **common),
            *(train("pytorch", device, **each) for each in peers.values()),
        ]
        for _ in range(rounds)
    ]
    for side, peer in enumerate(peers, 1):
        where = f"{threads} of the CPU's threads" if device == "cpu" else device
        report([(each[0], each[side]) for each in runs], device, where, peer)


def report(
    runs: list[tuple[dict[str, Any], dict[str, Any]]], device: str, where: str, peer: str
) -> None:
    tolerance = 0 if device == "cpu" else 1e-3  # a GPU does not always add in the same order
    for own_run, their_run in runs:
        for losses in zip(own_run["losses"], their_run["losses"], strict=True):
            if not math.isclose(*losses, rel_tol=tolerance):
                sys.exit(f"the losses differ: {losses}")
    memory = "peak_resident_bytes" if device == "cpu" else "peak_held_bytes"
    figures = [("time", "step_seconds", "ms", 1e3), ("memory", memory, "MiB", 2**-20)]
    for what, key, unit, scale in figures:
        ours, theirs = (statistics.median(run[side][key] for run in runs) for side in (0, 1))
        Row(
            f"PyTorch {torch.__version__}",
            f"transformer step on {where}, beside {peer}: {what}",
            ours / theirs,
            at_most=1,
            unit=unit,
            weir=ours * scale,
            peer=peer,
            theirs=theirs * scale,
        ).report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="both, if there is a GPU")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    present = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    for device in [given.device] if given.device else present:
        for threads in (1, 2) if device == "cpu" else (2,):
            compare(device, given.rounds, threads)


if __name__ == "__main__":
    main()
