"""What full-size jobs hold under the real PyTorch: on weir, and on PyTorch's own allocator."""

import argparse
import importlib
import sys
import warnings
from pathlib import Path

from gpu_jobs import JOBS, Job, growth
from gpu_runs import on_stand_in, run
from rows import Row

SECTION = "PyTorch's CUDA build"


def compare(name: str, job: Job) -> None:
    ours, default, expandable = run(job, "weir"), run(job, "default"), run(job, "expandable")
    if not ours.finished:
        sys.exit(f"{name} ran out of memory on weir")
    held = ours.held / ours.live
    best = min(each.held for each in (default, expandable) if each.finished) / ours.live
    Row(SECTION, f"{name}: held over live", held, 1.05, None, "×", held, "PyTorch at best", best).report()
    for peer, theirs in (("PyTorch", default), ("expandable segments", expandable)):
        Row(SECTION, f"{name}: held over live, {peer}", theirs.held / theirs.live).report()
    if not on_stand_in():
        most = 1 if job is growth else None
        Row(SECTION, f"{name}: time over expandable", ours.seconds / expandable.seconds, most).report()
        return
    calls = ours.memory_calls / expandable.memory_calls
    Row(SECTION, f"{name}: memory calls over expandable", calls, 1 if job is growth else 1.5).report()
    if job is growth:
        return
    card = int(ours.live * 1.02)
    ours, expandable = (run(job, each, card=card, busy=True) for each in ("weir", "expandable"))
    Row(SECTION, f"{name}: failures on a busy card of 1.02", int(not ours.finished), 0).report()
    peer = f"expandable {'has' if expandable.finished else 'fails after'} {expandable.host_waits}"
    most = expandable.host_waits if expandable.finished else None
    Row(SECTION, f"{name}: host waits there; {peer}", ours.host_waits, most).report()


def jobs_in(module: Path) -> dict[str, Job]:
    if not module.exists():
        print(f"further jobs are skipped, since {module} is missing", file=sys.stderr)
        return {}
    sys.path.append(str(module.parent))
    found: dict[str, Job] = importlib.import_module(module.stem).WORKLOADS
    return {name: job for name, job in found.items() if name != "graphs"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all the jobs, if none is named")
    parser.add_argument("--also", type=Path, help="a module whose WORKLOADS has further jobs")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = JOBS | (jobs_in(given.also) if given.also else {})
    for name in given.names or jobs:
        compare(name, jobs[name])


if __name__ == "__main__":
    main()
