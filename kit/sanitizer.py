"""Compute Sanitizer on a checked pool: it passes a sound program, and finds a planted overrun."""

import os
import shutil
import time
from collections.abc import Callable

from process import Ending, Hung, Process
from report import Outcome
from running import Turn

FOUND_ERRORS = 9
# weir finds its kind of page by trying each, so some of its calls are meant to fail.
OPTIONS = ("--tool=memcheck", "--report-api-errors=no", f"--error-exitcode={FOUND_ERRORS}")


def _is_clean(ending: Ending) -> bool:
    # The tool can also end well without having run the program.
    ran = ending.has("the last word is 1000")
    return ending.status == 0 and ran and ending.has("ERROR SUMMARY: 0 errors")


def _names_the_overrun(ending: Ending) -> bool:
    named = ending.has("Invalid __global__ write of size 4") and ending.has("number_words")
    return ending.status != 0 and named


CASES: dict[str, tuple[str, Callable[[Ending], bool]]] = {
    "a_sound_program_is_clean": ("none", _is_clean),
    "a_planted_overrun_is_found": ("overrun", _names_the_overrun),
}


def run_under_the_sanitizer(turn: Turn) -> None:
    outcome, started = turn.outcome, time.monotonic()
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if tool is None:
        return outcome.end("skipped", started, ["compute-sanitizer is not installed"])
    environment = {**turn.environment, "WEIR_CHECKED": "separate"}
    for name, (bug, is_right) in CASES.items():
        test, begun = Outcome(name, "running"), time.monotonic()
        outcome.tests.append(test)
        process = Process([tool, *OPTIONS, *turn.words, bug], environment, turn.log)
        try:
            ending = process.ending(turn.deadline)
        except Hung:
            test.end("timed out", begun, ["it did not end in time"])
            break
        if ending.has("Error: Device not supported"):
            outcome.tests.clear()
            return outcome.end("skipped", started, ["compute-sanitizer does not support this GPU"])
        verdict = ending.fault or "exit status 0"
        test.end("passed" if is_right(ending) else "failed", begun, [*ending.lines, verdict])
    outcome.end_by_its_tests(started, [])
