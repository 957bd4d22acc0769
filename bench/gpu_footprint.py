"""What full-size jobs hold under the real PyTorch: on weir, and on PyTorch's own allocator."""

import argparse
import ctypes
import importlib
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from gpu_jobs import JOBS, Job, growth
from gpu_runs import calls, in_a_child, on_stand_in, run
from rows import Row

from weir._attach import attach
from weir._compile import command_for

SECTION = "PyTorch's CUDA build"
MODEL_DEPTH = 30  # with the benchmark's own, about as many Python frames as inside a model


held_by_job: list[tuple[float, float]] = []  # weir's, and PyTorch's at best


def sum_up() -> None:
    for which, of in (("median", statistics.median), ("worst", max)):
        ours, theirs = (of(each) for each in zip(*held_by_job, strict=True))
        what = f"held over live, {which} of {len(held_by_job)} other jobs"
        Row(SECTION, what, ours, 1.05, None, "×", ours, "PyTorch at best", theirs).report()


def compare(name: str, job: Job) -> None:
    ours, default, expandable = run(job, "weir"), run(job, "default"), run(job, "expandable")
    if not ours.finished:
        sys.exit(f"{name} ran out of memory on weir")
    held = ours.held / ours.live
    best = min(each.held for each in (default, expandable) if each.finished) / ours.live
    # Graphs keep their memory while other work runs.
    most_held = expandable.held / ours.live if name == "graphs" else 1.05
    if name == "graphs":
        what = "held over live, a job whose graphs keep their memory"
        Row(SECTION, what, held, most_held, None, "×", held, "PyTorch at best", best).report()
    else:
        Row(SECTION, f"{name}: held over live", held, most_held).report()
        held_by_job.append((held, best))
    for peer, theirs in (("PyTorch", default), ("expandable segments", expandable)):
        Row(SECTION, f"{name}: held over live, {peer}", theirs.held / theirs.live).report()
    if not on_stand_in():
        most = 1 if job is growth else None
        Row(
            SECTION, f"{name}: time over expandable", ours.seconds / expandable.seconds, most
        ).report()
        return
    ratio = ours.memory_calls / expandable.memory_calls
    Row(
        SECTION, f"{name}: memory calls over expandable", ratio, 1 if job is growth else 1.5
    ).report()
    if job is growth or name == "graphs":
        return
    card = int(ours.live * 1.02)
    ours, expandable = (run(job, each, card=card, busy=True) for each in ("weir", "expandable"))
    Row(SECTION, f"{name}: failures on a busy card of 1.02", int(not ours.finished), 0).report()
    peer = f"expandable {'has' if expandable.finished else 'fails after'} {expandable.host_waits}"
    most = expandable.host_waits if expandable.finished else None
    Row(SECTION, f"{name}: host waits there; {peer}", ours.host_waits, most).report()


def inside(frames: int, work: Callable[[], float]) -> float:
    return inside(frames - 1, work) if frames else work()


def time_pairs() -> None:
    def measure(library: Path, allocator: str) -> tuple[float, int]:
        if allocator == "weir":
            attach()  # as under `python -m weir`, which keeps the last events and their stacks
        if allocator == "with stacks":
            torch.cuda.memory._record_memory_history(stacks="python", max_entries=200_000)
        torch.empty(1, device="cuda")
        timed = ctypes.CDLL(str(library)).nanoseconds_for_a_pair
        timed.restype = ctypes.c_double
        timed()
        before = calls(("",))
        return inside(MODEL_DEPTH, timed), calls(("",)) - before

    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "pairs.so")
        source = Path(__file__).with_name("c10_pairs.cpp")
        subprocess.run([*command_for("cuda", source), "-o", str(built)], check=True)
        runs = [
            [in_a_child(partial(measure, built, each)) for each in ("weir", "plain", "with stacks")]
            for _ in range(3)
        ]
    ours, plain, with_stacks = (
        statistics.median(each[side][0] for each in runs) for side in range(3)
    )
    what = "an allocation and a free under the runner: time"
    Row(SECTION, what, ours / plain, 1, None, "ns", ours, "PyTorch", plain).report()
    what = "the same, beside PyTorch with Python stacks: time"
    Row(SECTION, what, ours / with_stacks, 0.333, None, "ns", ours, "PyTorch", with_stacks).report()
    if on_stand_in():
        Row(SECTION, "driver calls for those", max(each[0][1] for each in runs), 0).report()


def jobs_in(module: Path) -> dict[str, Job]:
    if not module.exists():
        print(f"further jobs are skipped, since {module} is missing", file=sys.stderr)
        return {}
    sys.path.append(str(module.parent))
    found: dict[str, Job] = importlib.import_module(module.stem).WORKLOADS
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="jobs, or pairs; by default, all")
    parser.add_argument("--also", type=Path, help="a module whose WORKLOADS has further jobs")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = JOBS | (jobs_in(given.also) if given.also else {})
    for name in given.names or [*jobs, "pairs"]:
        time_pairs() if name == "pairs" else compare(name, jobs[name])
    if len(held_by_job) > 1:
        sum_up()


if __name__ == "__main__":
    main()
