"""Explains a shortage that ends a process, after its traceback."""

import atexit
import ctypes
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from weir._command import COMMAND
from weir._endings import at_the_end_of_a_child
from weir._native import call, say
from weir._stacks import read_stacks


def _is_a_shortage(failure: BaseException | None) -> bool:
    seen = set()
    while failure is not None and id(failure) not in seen:
        if isinstance(failure, torch.OutOfMemoryError):
            return True
        seen.add(id(failure))
        failure = failure.__cause__ or failure.__context__
    return False


def _rank() -> str:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return str(torch.distributed.get_rank())
    return os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"


def _explain(recording: Path) -> None:
    page = recording.with_suffix(".html")
    words = [os.fspath(COMMAND), "explain", f"--html={page}", "--", os.fspath(recording)]
    report = subprocess.run(words, stdout=subprocess.PIPE, errors="replace", check=False).stdout
    say(
        f"this is why the job ran out of memory\n\n{report}\nweir: the recording is {recording}, and its page {page}"
    )


class Reports:
    def __init__(self, folder: Path) -> None:
        self._folder, self._started_at = folder, time.time()
        self._recording_in: int | None = None
        self._exits_for_a_shortage = False
        atexit.register(self._at_exit)

    def begin(self) -> None:
        """Call in the process that starts CUDA."""
        self._recording_in = os.getpid()
        call("py_keep_last_events")
        if not read_stacks():
            say("cannot read the stacks of this Python, so a report will name no lines")
        # Launchers catch an exception, print it and exit.
        self._exit, sys.exit = sys.exit, self._note_exit
        at_the_end_of_a_child(self._at_the_end_of_a_child)

    def _note_exit(self, status: str | int | None = None, /) -> NoReturn:
        if status and _is_a_shortage(sys.exc_info()[1]):
            self._exits_for_a_shortage = True
            # That one's parent prints the traceback, and soon ends the other ranks.
            if sys._getframe(1).f_globals.get("__name__") == "torch.multiprocessing.spawn":
                self._write()
        self._exit(status)

    def _write(self) -> list[Path]:
        if self._recording_in != os.getpid():
            return []
        self._recording_in = None
        name = f"weir-rank{_rank()}-{os.getpid()}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            call("py_write_last_events", os.fsencode(self._folder / name))
        except (OSError, RuntimeError) as refusal:
            say(f"{refusal}; name another folder with --reports or WEIR_REPORTS")
        return sorted(self._folder.glob(f"{name}-gpu*.csv"))

    def _at_the_end_of_a_child(self) -> None:
        frames = (each for each, _ in traceback.walk_stack(None))
        start = next((each for each in frames if each.f_code.co_name == "_bootstrap"), None)
        ends_in_a_failure = ctypes.c_bool()
        call("py_ends_in_a_failure", ctypes.byref(ends_in_a_failure))
        if (
            start
            and start.f_locals.get("exitcode")
            and (ends_in_a_failure or self._exits_for_a_shortage)
        ):
            for each in self._write():
                _explain(each)

    def _at_exit(self) -> None:
        failure = getattr(sys, "last_value", None)
        recordings = self._write() if self._exits_for_a_shortage or _is_a_shortage(failure) else []
        if isinstance(failure, torch.multiprocessing.ProcessRaisedException):
            recordings += [
                each
                for each in sorted(self._folder.glob("weir-rank*-gpu*.csv"))
                if each.stat().st_mtime >= self._started_at
                and not each.with_suffix(".html").exists()
            ]
        for each in recordings:
            _explain(each)
