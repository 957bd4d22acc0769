"""report.json, which is whole and up to date whenever the run is cut short."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Status = Literal["not run", "running", "passed", "skipped", "failed", "timed out"]
KEPT_LINES = 30


@dataclass
class Outcome:
    """Of one test, or of a whole step."""

    name: str
    status: Status = "not run"
    seconds: float = 0
    # The end of its output, unless it passed.
    detail: str = ""

    def end(self, status: Status, started: float, output: list[str]) -> None:
        self.status = status
        self.seconds = round(time.monotonic() - started, 3)
        self.detail = "" if status == "passed" else "\n".join(output[-KEPT_LINES:])

    @property
    def is_fine(self) -> bool:
        return self.status in ("passed", "skipped")


@dataclass
class StepOutcome(Outcome):
    part: str = ""
    tests: list[Outcome] = field(default_factory=list)
    # A benchmark's figures, as on the scoreboard, and what it had to leave out.
    rows: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # What it has learnt of the machine or the job, in words.
    findings: list[str] = field(default_factory=list)

    def end_by_its_tests(self, started: float, faults: list[str]) -> None:
        """`faults` are those outside any test."""
        faults = [*faults, *(f"{t.name}: {t.status}" for t in self.tests if not t.is_fine)]
        if not faults and all(test.status != "passed" for test in self.tests):
            faults = [*(test.detail for test in self.tests[:1]), "no test has run"]
        self.end("failed" if faults else "passed", started, faults)


@dataclass
class Report:
    file: Path
    allowed_seconds: float
    machine: dict[str, Any] = field(default_factory=dict)
    steps: list[StepOutcome] = field(default_factory=list)
    # What has gone wrong outside any step.
    error: str | None = None
    finished: bool = False

    @property
    def passed(self) -> bool:
        return self.finished and self.error is None and all(step.is_fine for step in self.steps)

    def save(self) -> None:
        contents = {
            "passed": self.passed,
            "finished": self.finished,
            "error": self.error,
            "allowed_seconds": self.allowed_seconds,
            "machine": self.machine,
            "steps": [asdict(step) for step in self.steps],
        }
        partial = self.file.with_suffix(".partial")
        partial.write_text(json.dumps(contents, indent=1) + "\n")
        partial.replace(self.file)
