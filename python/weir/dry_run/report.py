"""What a dry run has found: `weir explain` on its snapshot, and whether that is all the job needs."""

import json
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weir._command import COMMAND
from weir._native import say, size
from weir.dry_run.cards import CARDS, CONTEXT_BYTES, NCCL_BYTES, Card

FITS, TOO_LARGE, FAILED, UNSURE = range(4)
_MOST_LINES = 8
_ESTIMATES = {
    "convolutions": "cuDNN's workspaces are not counted, and a convolution ran. They can take as much as the largest activations, and are smaller where the card is full.",
    "recurrent layers": "What cuDNN keeps for recurrent layers is an estimate.",
    "FFTs": "cuFFT's workspaces are taken to be one copy of the signal.",
    "linear algebra": "The workspaces of cuSOLVER and cuSPARSE are not counted, nor is a product of two sparse matrices.",
}  # fmt: skip


@dataclass
class Run:
    card: Card
    status: int | None  # of the script; None if it was stopped
    states: list[dict[str, Any]]  # of each process that used a GPU, from watch.py
    notes: list[tuple[str, str]]  # the stand-in's
    may_write: bool
    was_interrupted: bool

    def noted(self, kind: str) -> list[str]:
        return sorted({text for its, text in self.notes if its == kind})

    def trouble(self) -> list[str]:
        """Why the script did not get to its end."""
        said = [f"The stand-in for the GPU lacks {each}." for each in self.noted("lacks")]
        said += [
            f"The stand-in for the GPU cannot go on from {each}." for each in self.noted("refuses")
        ]
        if self.was_interrupted:
            said.append("It was interrupted.")
        elif self.status and self.status < 0:
            said.append(f"The script was ended by {signal.Signals(-self.status).name}.")
        elif self.status:
            said.append(f"The script ended with status {self.status}.")
            if self.noted("fails"):
                said.append(
                    "A dry run has no network: fetch models and data first, as with `hf download NAME`."
                )
            elif any(each["guesses"] for each in self.states):
                said.append("A value that was invented may have misled it.")
            if not self.may_write:
                said.append("Here it can write no file, since this machine allows no namespaces.")
        return said


class Report:
    def __init__(self, run: Run, json_file: Path | None) -> None:
        self._run, self._json_file = run, json_file
        self._allowance = CONTEXT_BYTES + NCCL_BYTES * ("NCCL" in run.noted("estimates"))
        ended = [each for each in run.states if each["end"]]
        self._state = max(ended, key=lambda each: each["peak_bytes"], default={})

    def _explain(self) -> tuple[str, dict[str, Any]]:
        words = [str(COMMAND), "explain", self._state["snapshot"]]
        if self._run.card.name:
            words.append(f"--card={max(self._run.card.bytes - self._allowance, 1)}")
        both = [
            subprocess.Popen([*words, *more], stdout=subprocess.PIPE) for more in ([], ["--json"])
        ]
        text, figures = (each.communicate()[0].decode(errors="replace") for each in both)
        if any(each.returncode for each in both):
            raise RuntimeError("the dry run's snapshot could not be explained")
        text = text[text.index("Peak:") :].partition("\nWhat the trace cannot tell")[0]
        # The verdict comes last, with the allowance and the doubts.
        text = re.sub(r"\nIn [^\n]*: it (fits\n|does not fit\n(?!  ))", "", text)
        return re.sub(
            r"\nIn ([^\n:]*):", r"\nIn the \1 that the allowance leaves:", text
        ), json.loads(figures)

    def _doubt(self, found: dict[str, Any]) -> str:
        """Why the job may need more than it has shown; or nothing."""
        state, has_failed = self._state, bool(self._run.status)
        if self._run.was_interrupted:
            return "it was interrupted"
        if state["end"] == "exit" and not has_failed:
            return ""
        if has_failed:
            return "" if state["quiet_steps"] >= 2 else "the script did not get to its end"
        if (found["card"] or {}).get("full_in_step"):
            return "the peak was still rising"
        if not state["has_settled"]:
            return f"the peak {self._course()}"
        return "no optimizer has stepped yet" if self._lacks_a_step(found) else ""

    def _course(self) -> str:
        if self._state["has_settled"]:
            return "had stopped rising"
        return "was still rising" if self._state["was_rising"] else "had stood only briefly"

    def _lacks_a_step(self, found: dict[str, Any]) -> bool:
        has_gradients = any(
            found[each]["by_category"]["gradients"] for each in ("at_peak", "at_end")
        )
        return has_gradients and self._state["steps"] == 0

    def _caveats(self, found: dict[str, Any]) -> list[str]:
        state, run = self._state, self._run
        said = run.trouble()
        if state["end"] != "exit":
            steps = f"{state['steps']} step" + "s" * (state["steps"] != 1)
            said.append(
                f"It was stopped after {steps}, when its peak {self._course()}. What comes later, such as an evaluation, is not counted. --seconds lets it run for longer."
            )
        if state["steps"] == 0:
            said.append(
                "No optimizer stepped"
                + (", so the state of one is not counted." if self._lacks_a_step(found) else ".")
            )
        said += [_ESTIMATES[each] for each in run.noted("estimates") if each in _ESTIMATES]
        if not state["computes_values"]:
            said.append(
                "No values were computed, so a script that decides by them may have gone another way."
            )
        return said

    def _guesses(self) -> list[dict[str, Any]]:
        lines: dict[str, dict[str, Any]] = {}
        for site, decides_a_shape, count in self._state["guesses"]:
            its = lines.setdefault(site, {"site": site, "decides_a_shape": False, "reads": 0})
            its["decides_a_shape"] |= decides_a_shape
            its["reads"] += count
        lines.pop("", None)
        return sorted(
            lines.values(), key=lambda each: (not each["decides_a_shape"], -each["reads"])
        )

    def _verdict(self, found: dict[str, Any], doubt: str) -> tuple[int, list[str]]:
        card = self._run.card
        cards = [each["smallest_card_bytes"] for each in found["what_if"]]
        if not cards or cards[0] is None:
            return TOO_LARGE, ["It does not fit on any card."]
        need = cards[0] + self._allowance
        parts = "the CUDA context" + " and NCCL" * (self._allowance > CONTEXT_BYTES)
        needs = f"It needs {'at least ' * bool(doubt)}{size(need)}: {size(cards[0])} for PyTorch's allocator, and an allowance of {size(self._allowance)} for {parts}."
        if card.name and need > card.bytes:
            return TOO_LARGE, [f"It does not fit on {card}.", needs]
        if doubt:
            return FAILED if self._run.status and not self._run.was_interrupted else UNSURE, [
                f"It is not known whether it fits, since {doubt}.",
                needs,
            ]
        so_far = ", as far as it ran" if self._run.status is None else ""
        if card.name:
            spare = size(card.bytes - need)
            return FITS, [f"It fits on {card}, with {spare} to spare{so_far}.", needs]
        alike = [each for each in CARDS if (each.capability >= 80) == (card.capability >= 80)]
        large_enough = ", ".join(each.name for each in alike if each.bytes >= need)
        said = (
            f"It fits on {large_enough}{so_far}."
            if large_enough
            else "It does not fit on any common card."
        )
        return FITS if large_enough else TOO_LARGE, [
            said,
            needs,
            f"That is with the kernels of capability {card.capability / 10}; --card NAME uses those of that card.",
        ]

    def show(self) -> int:
        """Gives the exit status."""
        if not self._state or self._state["peak_bytes"] == 0:
            has_crashed = self._run.states and not self._state
            why = (
                "it ended before its memory could be read"
                if has_crashed
                else "the script made no tensor on a GPU"
            )
            if self._run.status is None and not self._run.states:
                why += " in the time that it had; see --seconds"
            say("\n  ".join([f"the dry run has no result: {why}.", *self._run.trouble()]))
            return FAILED
        text, found = self._explain()
        doubt = self._doubt(found)
        status, verdict = self._verdict(found, doubt)
        caveats, guesses = self._caveats(found), self._guesses()
        lines = ["", text]
        if guesses:
            lines.append(
                "Values that could not be known were invented at these lines. If they decide what is allocated, the peak may be wrong."
            )
            lines += [
                f"  {each['site']}{' (decides a shape)' * each['decides_a_shape']}"
                for each in guesses[:_MOST_LINES]
            ]
            lines += [f"  and {len(guesses) - _MOST_LINES} more; --json has all"] * (
                len(guesses) > _MOST_LINES
            ) + [""]
        if caveats:
            lines += ["What the dry run cannot tell", *(f"  {each}" for each in caveats), ""]
        print(*lines, *verdict, sep="\n", flush=True)
        if self._json_file:
            card = self._run.card
            found["dry_run"] = {
                "fits": {FITS: True, TOO_LARGE: False}.get(status),
                "card": card.name or None,
                "card_bytes": card.bytes if card.name else None,
                "capability": card.capability / 10,
                "allowance_bytes": self._allowance,
                "max_memory_allocated": self._state["max_memory_allocated"],
                "end": self._state["end"],
                "steps": self._state["steps"],
                "unknown_values": guesses,
            }
            found["cannot_tell"] = [
                *caveats,
                *(f"The values at {each['site']} were invented." for each in guesses),
            ]
            self._json_file.write_text(json.dumps(found, indent=1) + "\n")
        return status
