"""Tests weir on this machine's NVIDIA GPU, measures it beside its peers, and then tries it under
PyTorch and CuPy. It writes DIR/report.json as it goes, and all output to DIR/log.txt."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path
from typing import TextIO

from machine import Machine, NoAnswer
from report import Report, StepOutcome
from running import Turn
from steps import KIT, PARTS, Step, all_steps, environment_for

# With the time that killing a hung step may take, a run stays under 8 minutes.
USUAL_SECONDS = 460


def read_arguments() -> argparse.Namespace:
    names = [*PARTS, *(step.name for step in all_steps(KIT))]
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument(
        "--only",
        action="append",
        choices=names,
        metavar="NAME",
        help=f"a part or a step, and may be repeated: {', '.join(names)}",
    )
    parser.add_argument("--seconds", type=float, default=USUAL_SECONDS, help="for the whole run")
    parser.add_argument(
        "--patience", type=float, default=30, help="seconds after which a silent test has hung"
    )
    parser.add_argument(
        "--traces",
        type=Path,
        default=KIT / "samples",
        help="a folder of PyTorch snapshots and profiles for the allocators to replay",
    )
    given = parser.parse_args()
    if not given.traces.is_dir():
        parser.error(f"{given.traces} is not a folder")
    return given


def run_steps(
    steps: list[Step], report: Report, log: TextIO, deadline: float, patience: float
) -> None:
    machine = Machine(log, deadline)
    try:
        report.machine = machine.describe()
    except NoAnswer as failure:
        report.error = f"there is no NVIDIA GPU to test: {failure}"
        print(report.error, file=sys.stderr)
        return
    for index, (step, outcome) in enumerate(zip(steps, report.steps, strict=True)):
        if time.monotonic() >= deadline:
            break
        print(f"== {step.name}", file=log, flush=True)
        outcome.status = "running"
        report.save()
        if lack := step.need and machine.lack_of(step.need):
            outcome.end("skipped", time.monotonic(), [lack])
        else:
            # What a step does not use goes to those after it.
            share = step.share / sum(each.share for each in steps[index:])
            now = time.monotonic()
            environment = environment_for(step.is_python, os.environ)
            limit = now + share * (deadline - now)
            step.run(Turn(step.words, environment, limit, outcome, log, report.save, patience))
        print(summary_of(outcome), flush=True)


def summary_of(step: StepOutcome) -> str:
    line = f"{step.name:<24}{step.status:<11}{step.seconds:6.1f} s"
    if step.tests:
        passed = sum(test.status == "passed" for test in step.tests)
        skipped = sum(test.status == "skipped" for test in step.tests)
        line += f"  {passed} of {len(step.tests)} passed, {skipped} skipped"
    if step.rows:
        line += f"  {len(step.rows)} figures"
    return "\n    ".join([line, *step.detail.splitlines()[-5:]])


def main() -> int:
    given = read_arguments()
    deadline = time.monotonic() + given.seconds
    # So that the step that is running is killed too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    steps = [
        step
        for step in all_steps(given.traces)
        if not given.only or step.part in given.only or step.name in given.only
    ]
    report = Report(given.folder / "report.json")
    report.steps = [StepOutcome(step.name, part=step.part) for step in steps]
    try:
        given.folder.mkdir(parents=True, exist_ok=True)
        report.save()
    except OSError as failure:
        sys.exit(f"run: cannot write {report.file}: {failure.strerror}")
    with (given.folder / "log.txt").open("w", encoding="utf-8") as log:
        run_steps(steps, report, log, deadline, given.patience)
    report.finished = True
    report.save()
    where = " on the stand-in, which is no GPU" if report.machine.get("stand_in") else ""
    print(f"{'passed' if report.passed else 'FAILED'}{where}: {report.file}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
