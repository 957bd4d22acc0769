"""Runs a program that may crash or hang, and gives its lines as they come."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

# A process that is stuck inside a driver cannot be killed, so it is then left behind.
SECONDS_TO_DIE = 3


class Hung(Exception):
    """The program has not ended in time."""


@dataclass
class Ending:
    lines: list[str]
    status: int
    fault: str | None

    def has(self, text: str) -> bool:
        return any(text in line for line in self.lines)

    def json(self) -> dict[str, Any]:
        """What the `weir` command has printed. Raises ValueError if that is not among the lines."""
        # A driver may print warnings around it.
        text = "\n".join(self.lines[self.lines.index("{") : self.lines.index("}") + 1])
        found: dict[str, Any] = json.loads(text)
        return found


class Process:
    def __init__(self, words: Sequence[str], environment: Mapping[str, str], log: TextIO) -> None:
        self._log = log
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._child = subprocess.Popen(
            words,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        """Kills the program, and all that it has started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(SECONDS_TO_DIE)

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as output:
            for line in output:
                self._lines.put(line.rstrip("\n"))
        self._child.wait()
        self._lines.put(None)

    def lines(self, deadline: float, longest_silence: float = float("inf")) -> Iterator[str]:
        """Until the program ends. `deadline` is on `time.monotonic`'s clock."""
        while (left := deadline - time.monotonic()) > 0:
            try:
                line = self._lines.get(timeout=min(left, longest_silence))
            except queue.Empty:
                break
            if line is None:
                return
            print(line, file=self._log, flush=True)
            yield line
        raise Hung

    def ending(self, deadline: float) -> Ending:
        """Waits for the program, and closes it."""
        with contextlib.closing(self):
            lines = list(self.lines(deadline))
            return Ending(lines, self._child.returncode, self.fault)

    @property
    def fault(self) -> str | None:
        """Once it has ended: how, unless that was well."""
        status = self._child.returncode
        if status < 0:
            return f"ended by a signal: {signal.strsignal(-status)}"
        return f"exit status {status}" if status else None
