"""The two usual ways to run a step: as one program, and as GoogleTest's tests."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TextIO

from process import Hung, Process
from report import Outcome, Status, StepOutcome

TEST_LINE = re.compile(r"\[ +(RUN|OK|SKIPPED|FAILED) +\] ([^\s,]+)")
VERDICTS: dict[str, Status] = {"OK": "passed", "SKIPPED": "skipped", "FAILED": "failed"}
# Tests and benchmarks skip a device that will not open. Here it is known to be there.
DRIVER_ERROR = re.compile(r"\b(CUDA_ERROR|CL)_[A-Z_]+")


@dataclass
class Turn:
    """What a step runs with."""

    words: Sequence[str]
    environment: Mapping[str, str]
    deadline: float
    outcome: StepOutcome
    log: TextIO
    save: Callable[[], None]
    # A test that says nothing for this long has hung.
    longest_silence: float


def run_program(turn: Turn) -> None:
    """Its lines of JSON are rows, and those after "found: " are findings. With neither, and with
    something left out, it counts as skipped."""
    outcome, started, output = turn.outcome, time.monotonic(), []
    with closing(Process(turn.words, turn.environment, turn.log)) as process:
        try:
            for line in process.lines(turn.deadline):
                output.append(line)
                if line.startswith('{"'):
                    with suppress(ValueError):
                        outcome.rows.append(json.loads(line))
                        turn.save()
                elif line.lstrip().startswith("skipped: "):
                    outcome.left_out.append(line.split(": ", 1)[1])
                elif line.lstrip().startswith("found: "):
                    outcome.findings.append(line.split(": ", 1)[1])
        except Hung:
            return outcome.end("timed out", started, output)
        if process.fault:
            outcome.end("failed", started, [*output, process.fault])
        elif any(map(DRIVER_ERROR.search, outcome.left_out)):
            outcome.end("failed", started, outcome.left_out)
        elif outcome.left_out and not outcome.rows and not outcome.findings:
            outcome.end("skipped", started, outcome.left_out)
        else:
            outcome.end("passed", started, [])


def run_tests(turn: Turn) -> None:
    """Runs them in one process, since starting a driver is slow. After a failure the rest get a
    new one, since a GPU's faults are sticky."""
    outcome, started = turn.outcome, time.monotonic()
    faults: list[str] = []
    outcome.tests = [Outcome(name) for name in _list_tests(turn, faults)]
    waiting = {test.name: test for test in outcome.tests}
    while waiting and time.monotonic() < turn.deadline:
        before = len(waiting)
        _run_until_a_failure(turn, waiting, faults)
        if len(waiting) == before:
            break
    outcome.end_by_its_tests(started, faults)
    if waiting and time.monotonic() >= turn.deadline:
        outcome.status = "timed out"


def _list_tests(turn: Turn, faults: list[str]) -> list[str]:
    with closing(
        Process([*turn.words, "--gtest_list_tests"], turn.environment, turn.log)
    ) as process:
        try:
            lines = list(process.lines(turn.deadline, turn.longest_silence))
        except Hung:
            lines = ["it hung"]
    names, suite = [], ""
    for line in filter(str.strip, lines):
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    if not names:
        faults += [*lines, "the program lists no test"]
    return names


def _run_until_a_failure(turn: Turn, waiting: dict[str, Outcome], faults: list[str]) -> None:
    """Takes each test that starts out of `waiting`. `faults` gets those outside any test."""
    words = [*turn.words, "--gtest_color=no", "--gtest_filter=" + ":".join(waiting)]
    test: Outcome | None = None
    started, output = time.monotonic(), list[str]()
    with closing(Process(words, turn.environment, turn.log)) as process:
        try:
            for line in process.lines(turn.deadline, turn.longest_silence):
                found = TEST_LINE.search(line)
                if found and found[1] == "RUN" and found[2] in waiting:
                    test, started, output = waiting.pop(found[2]), time.monotonic(), []
                    test.status = "running"
                    turn.save()
                elif found and test and found[1] in VERDICTS and found[2] == test.name:
                    test.end(VERDICTS[found[1]], started, output)
                    if test.status == "skipped" and DRIVER_ERROR.search(test.detail):
                        test.status = "failed"
                    if not test.is_fine:
                        return
                    test, output = None, []
                else:
                    output.append(line)
            ending, hung = process.fault, False
        except Hung:
            ending, hung = "it did not end in time", True
    if test:
        test.end("timed out" if hung else "failed", started, [*output, ending or "it exited"])
    elif ending:
        faults += [*output, f"outside any test: {ending}"]
