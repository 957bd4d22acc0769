"""Replays a folder of traces on the GPU, where each block is filled and checked before its free."""

import csv
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from process import Ending, Hung, Process
from report import Outcome
from running import Turn

SUFFIXES = (".csv", ".gz", ".json", ".pickle", ".pkl")
BAD_INPUT = 2
GIB = 1 << 30
# The rest is for the context, and for larger pages than the simulated GPU's.
USABLE_SHARE = 0.85
# Starting a process takes about as long as verifying this much.
START_BYTES = 4 * GIB


@dataclass
class Replay:
    file: Path
    test: Outcome
    # Each byte that the trace allocates crosses to the host once.
    cost_bytes: int


def _weir(turn: Turn, *arguments: str) -> Ending:
    return Process([turn.words[0], *arguments], turn.environment, turn.log).ending(turn.deadline)


def _card_bytes(turn: Turn) -> int:
    devices = _weir(turn, "devices", "--json").json()["devices"]
    return int(next(each["memory_bytes"] for each in devices if each["name"] == "cuda:0"))


def _plan(turn: Turn, file: Path, test: Outcome, card_bytes: int) -> Replay | None:
    """Tries it on the simulated GPU. Ends the test if it is not to run on the real one."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        places = Path(folder, "places.csv")
        ending = _weir(
            turn, "replay", "--device=sim", "--json", f"--placements={places}", str(file)
        )
        if ending.fault:
            test.end("skipped" if ending.status == BAD_INPUT else "failed", started, ending.lines)
            return None
        with places.open() as rows:
            sizes = [int(row["size"]) for row in csv.DictReader(rows) if row["action"] == "alloc"]
    held, room = ending.json()["peak_held_bytes"], USABLE_SHARE * card_bytes
    if not sizes:
        test.end("skipped", started, ["it allocates nothing"])
    elif held > room:
        reason = f"it needs {held / GIB:.1f} GiB, and {room / GIB:.1f} of the card are for traces"
        test.end("skipped", started, [reason])
    else:
        return Replay(file, test, START_BYTES + sum(sizes))
    return None


def _verify(turn: Turn, replays: list[Replay]) -> None:
    """The cheapest come first, and each foretells the time of the next."""
    seconds_for_a_byte = 0.0
    for each in sorted(replays, key=lambda each: each.cost_bytes):
        started = time.monotonic()
        needed, left = each.cost_bytes * seconds_for_a_byte, turn.deadline - started
        if 1.5 * needed > left:
            reason = f"it would take about {needed:.0f} s, with {left:.0f} s left"
            each.test.end("skipped", started, [reason])
            turn.outcome.left_out.append(f"{each.test.name}: {reason}")
            continue
        each.test.status = "running"
        turn.save()
        ending = _weir(turn, "replay", "--device=cuda", "--verify", "--json", str(each.file))
        if ending.fault:
            each.test.end("failed", started, [*ending.lines, ending.fault])
            continue
        each.test.end("passed", started, [])
        seconds_for_a_byte = each.test.seconds / each.cost_bytes
        found = ending.json()
        figure = found["peak_held_bytes"] / found["peak_live_bytes"]
        what = f"{each.test.name}: held over live"
        turn.outcome.rows.append({"section": "Real traces", "what": what, "figure": figure})


def verify_traces(turn: Turn) -> None:
    """Its words are the `weir` command and the folder."""
    outcome, started, folder = turn.outcome, time.monotonic(), Path(turn.words[1]).resolve()
    files = sorted(each for each in folder.rglob("*") if each.suffix in SUFFIXES and each.is_file())
    outcome.tests = [Outcome(str(each.relative_to(folder))) for each in files]
    try:
        card_bytes = _card_bytes(turn)
        pairs = zip(files, outcome.tests, strict=True)
        _verify(
            turn, [made for file, test in pairs if (made := _plan(turn, file, test, card_bytes))]
        )
    except Hung:
        for test in outcome.tests:
            test.status = "timed out" if test.status == "running" else test.status
        outcome.end_by_its_tests(started, ["the time ran out"])
        outcome.status = "timed out"
    else:
        outcome.end_by_its_tests(started, [])
