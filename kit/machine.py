"""What the machine has: its GPUs, and what else a step may need."""

import functools
import json
import os
import platform
import sys
import time
from contextlib import closing
from typing import Any, TextIO

from process import Hung, Process
from steps import KIT, Need, environment_for, native

SECONDS_TO_ANSWER = 30
FRAMEWORK_PROBES = {
    "pytorch": "import torch; assert torch.cuda.is_available(), 'this PyTorch sees no GPU'",
    "cupy": "import cupy; cupy.cuda.runtime.getDeviceCount()",
}


class NoAnswer(Exception):
    """A program that was asked about the machine has failed."""


class Machine:
    def __init__(self, log: TextIO, deadline: float) -> None:
        self._log = log
        self._deadline = deadline
        self._lacks: dict[Need, str | None] = {}

    def _ask(self, words: list[str]) -> list[str]:
        environment = environment_for(words[0] == sys.executable, os.environ)
        deadline = min(self._deadline, time.monotonic() + SECONDS_TO_ANSWER)
        try:
            with closing(Process(words, environment, self._log)) as process:
                lines = list(process.lines(deadline))
        except Hung:
            raise NoAnswer(f"{words[0]} did not answer in time") from None
        except OSError as failure:
            raise NoAnswer(str(failure)) from None
        if process.fault:
            raise NoAnswer(lines[-1] if lines else process.fault)
        return lines

    @functools.cached_property
    def _listed(self) -> dict[str, list[dict[str, Any]]]:
        lines = self._ask(native("weir", "devices", "--json"))
        # A driver may print warnings around it.
        text = "\n".join(lines[lines.index("{") : lines.index("}") + 1])
        listed: dict[str, list[dict[str, Any]]] = json.loads(text)
        return listed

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
        try:
            query = "--query-gpu=name,driver_version,memory.used,memory.total"
            driver = self._ask(["nvidia-smi", query, "--format=csv"])
        except NoAnswer as failure:
            driver = [str(failure)]
        return {
            "commit": (KIT / "commit").read_text().strip(),
            "stand_in": self.is_stand_in,
            "devices": self._listed["devices"],
            "nvidia_smi": driver,
            "system": platform.platform(),
            "python": platform.python_version(),
        }

    def lack_of(self, need: Need) -> str | None:
        """Why the need is not met, if it is not."""
        if need not in self._lacks:
            self._lacks[need] = self._look_for(need)
        return self._lacks[need]

    def _look_for(self, need: Need) -> str | None:
        if need == "hardware":
            return "the stand-in runs kernels on the host" if self.is_stand_in else None
        if need == "opencl":
            is_gpu = "NVIDIA" in self._description_of("opencl:0")
            return None if is_gpu else "the first OpenCL device is not NVIDIA's"
        try:
            self._ask([sys.executable, "-c", FRAMEWORK_PROBES[need]])
        except NoAnswer as failure:
            return str(failure)
        return None
