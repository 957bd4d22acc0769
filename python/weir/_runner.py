"""Runs a PyTorch script unchanged on weir. If it runs out of memory, this says why."""

import argparse
import multiprocessing.spawn
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

from weir import _frameworks
from weir._allocator import parse_budget
from weir._command import COMMAND
from weir._native import call

_LAST_EVENTS = 200_000


def _start(budget: int | None) -> None:
    """A process that `multiprocessing` spawns starts from the script, and so needs this again."""
    _frameworks.use_in_pytorch("cuda", budget=budget)
    describe = multiprocessing.spawn.get_preparation_data

    class StartsWeir:
        def __reduce__(self) -> tuple[object, tuple[int | None]]:
            return _start, (budget,)

    def describe_with_weir(name: str) -> dict[str, Any]:
        return {**describe(name), "weir": StartsWeir()}

    multiprocessing.spawn.get_preparation_data = describe_with_weir


def _is_a_shortage(failure: BaseException | None) -> bool:
    import torch

    while failure is not None and not isinstance(failure, torch.OutOfMemoryError):
        failure = failure.__cause__ or failure.__context__
    return failure is not None


def _explain(recording: Path) -> None:
    page = recording.with_suffix(".html")
    words = [COMMAND, "explain", f"--html={page}", "--", recording]
    report = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False).stdout  # type: ignore[arg-type]
    print(f"{report}\nweir: the recording is {recording}, and its page {page}\n", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser("python -m weir", description=__doc__, allow_abbrev=False)
    parser.add_argument("--budget", help='for each GPU, as in "70 GiB"')
    parser.add_argument("--checked", action="store_true", help="find writes outside tensors")
    parser.add_argument(
        "--reports",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="for the recordings and their pages",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="SCRIPT is a module's name"
    )
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not given.is_module and not Path(given.script).exists():
        parser.error(f"there is no script {given.script}")
    if given.checked:
        os.environ.setdefault("WEIR_CHECKED", "1")  # so that it reaches spawned processes
    try:
        _start(parse_budget(given.budget))
        given.reports.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError, ValueError) as refusal:
        parser.error(str(refusal))
    folder = given.reports.resolve()
    name = f"weir-rank{os.environ.get('RANK', '0')}-{os.getpid()}"
    if os.access(folder, os.W_OK):
        call("py_record_each_gpu", os.fsencode(folder / name), _LAST_EVENTS)
    else:
        print(
            f"weir: {folder} cannot be written, so nothing is recorded; see --reports",
            file=sys.stderr,
        )

    sys.argv = [given.script, *given.arguments]
    ran_out = False
    try:
        if given.is_module:
            runpy.run_module(given.script, run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = str(Path(given.script).resolve().parent)
            runpy.run_path(given.script, run_name="__main__")
    except BaseException as failure:
        ran_out = _is_a_shortage(failure)
        raise
    finally:
        # A pool also writes its file for a failure that the script gets over.
        for recording in sorted(folder.glob(f"{name}-gpu*.csv")):
            _explain(recording) if ran_out else recording.unlink()
