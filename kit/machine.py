"""What the machine has: its GPUs, and what else a step may need."""

import functools
import os
import platform
import shutil
import sys
import time
from collections.abc import Mapping
from typing import Any, TextIO

from process import Ending, Hung, Process
from steps import KIT, Need, Step, native, python

# The exit status with which frameworks.py says that something is not installed.
NOT_INSTALLED = 77
# A probe may have to read PyTorch from a cold disk, and to compile weir's allocator for it.
PATIENCE_FOR_A_PROBE = 4
# PyTorch needs the stand-in's runtime too. The card is as large as an H100.
PYTORCH_ON_THE_STAND_IN = {"LD_PRELOAD": "libruntime.so", "WEIR_STANDIN_MIB": "81559"}


class NoAnswer(Exception):
    """A program that was asked about the machine has failed."""


class Machine:
    def __init__(self, log: TextIO, deadline: float, patience: float) -> None:
        self._log = log
        self._deadline = deadline
        self._seconds_to_answer = PATIENCE_FOR_A_PROBE * patience
        self._lacks: dict[Need, str | NoAnswer | None] = {}

    def environment_for(self, step: Step) -> dict[str, str]:
        return self._environment(step.words, "pytorch" in step.needs)

    def _environment(self, words: list[str], for_pytorch: bool = False) -> dict[str, str]:
        """Python does not get the kit's libraries, which would hide those of its own packages."""
        is_python = words[0] == sys.executable
        name, folder = ("PYTHONPATH", "python") if is_python else ("LD_LIBRARY_PATH", "lib")
        return {
            name: ":".join(filter(None, [str(KIT / folder), os.environ.get(name)])),
            # So that the tests run on the stand-in as they do on a GPU.
            "WEIR_TESTS_SHARE_CONTEXTS": "1",
            **(PYTORCH_ON_THE_STAND_IN if for_pytorch and self.is_stand_in else {}),
        }

    def _ask(self, words: list[str], environment: Mapping[str, str]) -> Ending:
        deadline = min(self._deadline, time.monotonic() + self._seconds_to_answer)
        try:
            ending = Process(words, environment, self._log).ending(deadline)
        except Hung:
            raise NoAnswer(f"{' '.join(words)} did not answer in time") from None
        except OSError as failure:
            raise NoAnswer(str(failure)) from None
        if ending.fault and ending.status != NOT_INSTALLED:
            raise NoAnswer("\n".join([*ending.lines, ending.fault]))
        return ending

    @functools.cached_property
    def _listed(self) -> dict[str, list[dict[str, Any]]]:
        words = native("weir", "devices", "--json")
        try:
            return self._ask(words, self._environment(words)).json()
        except ValueError:
            raise NoAnswer("weir has printed no list of devices") from None

    def _description_of(self, device: str) -> str:
        found = (each["description"] for each in self._listed["devices"] if each["name"] == device)
        return next(found, "")

    @property
    def is_stand_in(self) -> bool:
        return self._description_of("cuda:0").startswith("stand-in")

    def describe(self) -> dict[str, Any]:
        """Raises NoAnswer if there is no GPU."""
        if not self._description_of("cuda:0"):
            missing = (each for each in self._listed["unavailable"] if each["name"] == "cuda")
            raise NoAnswer(next((each["reason"] for each in missing), "the driver lists none"))
        return {
            "commit": (KIT / "commit").read_text().strip(),
            "stand_in": self.is_stand_in,
            "devices": self._listed["devices"],
            "unavailable": self._listed["unavailable"],
            "system": platform.platform(),
            "python": platform.python_version(),
        }

    def driver(self) -> list[str]:
        if shutil.which("nvidia-smi") is None:
            return ["nvidia-smi is not installed"]
        query = "--query-gpu=name,driver_version,memory.used,memory.total"
        return self._ask(["nvidia-smi", query, "--format=csv"], {}).lines

    def lack_of(self, need: Need) -> str | None:
        """What is not there, if anything. Raises NoAnswer if it is there and does not work."""
        if need not in self._lacks:
            try:
                self._lacks[need] = self._look_for(need)
            except NoAnswer as failure:
                self._lacks[need] = failure
        lack = self._lacks[need]
        if isinstance(lack, NoAnswer):
            raise lack
        return lack

    def _look_for(self, need: Need) -> str | None:
        if need == "hardware":
            return "it needs a real GPU" if self.is_stand_in else None
        if need == "opencl":
            is_gpu = "NVIDIA" in self._description_of("opencl:0")
            return None if is_gpu else "the first OpenCL device is not NVIDIA's"
        words = python("kit/frameworks.py", f"has_{need}")
        ending = self._ask(words, self._environment(words, need == "pytorch"))
        return ending.lines[-1] if ending.status == NOT_INSTALLED else None
