"""Tests weir on this machine's NVIDIA GPU, tries it under PyTorch and CuPy, and measures it beside
its peers. It writes DIR/report.json as it goes, and all output to DIR/log.txt. A step is skipped
if what it needs is not there. The exit status is 0 only if every step passed or was skipped."""

import argparse
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import TextIO

from machine import Machine, NoAnswer
from report import Report, StepOutcome
from running import Turn
from steps import PARTS, Step, all_steps

# With the time that killing a hung step may take, a part stays under 9 minutes.
SECONDS_FOR_A_PART = 530


def read_arguments() -> argparse.Namespace:
    names = [*PARTS, *(step.name for step in all_steps(None))]
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument(
        "--only",
        action="append",
        choices=names,
        metavar="NAME",
        help=f"a part or a step, and may be repeated: {', '.join(names)}",
    )
    parser.add_argument(
        "--seconds",
        type=float,
        help=f"for the whole run; by default {SECONDS_FOR_A_PART} for each part that it enters",
    )
    parser.add_argument(
        "--patience", type=float, default=45, help="seconds after which a silent test has hung"
    )
    parser.add_argument(
        "--traces",
        type=Path,
        help="a folder of traces to verify, and for the allocators to replay",
    )
    given = parser.parse_args()
    if given.traces and not given.traces.is_dir():
        parser.error(f"{given.traces} is not a folder")
    if not given.traces and "traces" in (given.only or []):
        parser.error("--only traces needs --traces")
    return given


def run_steps(
    steps: list[Step], report: Report, log: TextIO, deadline: float, patience: float
) -> None:
    machine = Machine(log, deadline, patience)
    try:
        report.machine = machine.describe()
    except NoAnswer as failure:
        report.error = f"there is no NVIDIA GPU to test: {failure}"
        print(report.error, file=sys.stderr)
        return
    try:
        report.machine["nvidia_smi"] = machine.driver()
    except NoAnswer as failure:
        report.error = f"nvidia-smi has failed: {failure}"
        print(report.error, file=sys.stderr)
    for index, (step, outcome) in enumerate(zip(steps, report.steps, strict=True)):
        if time.monotonic() >= deadline:
            break
        print(f"== {step.name}", file=log, flush=True)
        outcome.status = "running"
        report.save()
        started = time.monotonic()
        try:
            if lack := next(filter(None, map(machine.lack_of, step.needs)), None):
                outcome.end("skipped", started, [lack])
            else:
                # What a step does not use goes to those after it.
                share = step.share / sum(each.share for each in steps[index:])
                now = time.monotonic()
                environment = machine.environment_for(step)
                limit = now + share * (deadline - now)
                step.run(Turn(step.words, environment, limit, outcome, log, report.save, patience))
        except NoAnswer as failure:
            outcome.end("failed", started, str(failure).splitlines())
        except Exception:  # noqa: BLE001
            # The other steps must still get their turn.
            outcome.end("failed", started, traceback.format_exc().splitlines())
        print(summary_of(outcome), flush=True)


def summary_of(step: StepOutcome) -> str:
    line = f"{step.name:<24}{step.status:<11}{step.seconds:6.1f} s"
    if step.tests:
        passed = sum(test.status == "passed" for test in step.tests)
        skipped = sum(test.status == "skipped" for test in step.tests)
        line += f"  {passed} of {len(step.tests)} passed, {skipped} skipped"
    if step.rows:
        line += f"  {len(step.rows)} figures"
    left_out = [f"left out: {each}" for each in step.left_out if step.status == "passed"]
    return "\n    ".join([line, *step.findings, *left_out, *step.detail.splitlines()[-5:]])


def main() -> int:
    given = read_arguments()
    # So that the step that is running is killed too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    steps = [
        step
        for step in all_steps(given.traces)
        if not given.only or step.part in given.only or step.name in given.only
    ]
    usual = SECONDS_FOR_A_PART * len({step.part for step in steps})
    report = Report(given.folder / "report.json", usual if given.seconds is None else given.seconds)
    deadline = time.monotonic() + report.allowed_seconds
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
