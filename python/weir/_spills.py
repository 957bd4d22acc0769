"""The settings of spilling, and what a process says of it at its end."""

import atexit
import collections
import functools
import multiprocessing
import os
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_double, c_int, c_size_t
from dataclasses import dataclass
from typing import TYPE_CHECKING

from weir._endings import at_the_end_of_a_child
from weir._native import call, say, size
from weir._stacks import read_stacks

if TYPE_CHECKING:
    from weir._allocator import Allocator

_MOST_LINES = 5
_NOT_THE_SCRIPTS = tuple(f"{os.sep}{each}{os.sep}" for each in ("torch", "cupy", "weir")) + (
    "<eval_with_key>",
    "torchinductor_",
)


@dataclass(frozen=True)
class Spill:
    """`reserve` is the share of the card that weights and an optimizer's state leave to the work.
    `host_limit` is the most that each GPU may spill."""

    reserve: float = 0.2
    host_limit: int | str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.reserve <= 1:
            raise ValueError(f"the reserve is a share of the card from 0 to 1, not {self.reserve}")

    def export(self) -> None:
        os.environ.update(WEIR_SPILL="1", WEIR_RESERVE=str(self.reserve))
        os.environ["WEIR_HOST_LIMIT"] = str(self.host_limit or "")

    @classmethod
    def from_the_environment(cls) -> "Spill | None":
        if os.environ.get("WEIR_SPILL") != "1":
            return None
        reserve = float(os.environ.get("WEIR_RESERVE") or cls.reserve)
        return cls(reserve, os.environ.get("WEIR_HOST_LIMIT") or None)


def resize_storages_through_tensors() -> None:
    """PyTorch's own method moves the old bytes as from one place on the card to another."""
    import torch

    plain = torch._C.StorageBase.resize_

    def resize_(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
        count = min(size, storage.nbytes())
        if storage.device.type != "cuda" or count <= 0 or not storage.resizable():
            plain(storage, size)
            return storage
        start = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, 0, [count])
        if size >= storage.nbytes():
            start.resize_(size)
        else:
            kept = start.clone()
            plain(storage, 0)
            plain(storage, size)
            start.copy_(kept)
        return storage

    torch.UntypedStorage.resize_ = resize_


def _report(pools: "Allocator") -> None:
    sites: collections.Counter[str] = collections.Counter()

    def of_a_stack(stack: bytes, peak_bytes: int) -> None:
        frames = stack.decode(errors="replace").splitlines()
        own = [each for each in frames if not any(part in each for part in _NOT_THE_SCRIPTS)]
        sites[(own or frames or ["(the backward pass)"])[0]] += peak_bytes

    def of_a_gpu(gpu: int, need_bytes: int, has_failed: bool, reserve: float) -> None:
        spilled = pools.stats(index=gpu)["peak_spilled_bytes"]
        lines = [
            f"up to {size(spilled)} of GPU {gpu}'s tensors were on the host. Each line had at most"
        ]
        lines += [
            f"{size(min(count, spilled)):>10}  {site}"
            for site, count in sites.most_common(_MOST_LINES)
        ]
        lines.append(
            f"It ran out even so, and needs more than {size(need_bytes)}."
            if has_failed
            else f"Without spilling, a card of {size(need_bytes)} would have held it all."
        )
        if reserve >= 0:
            lines.append(
                f"On this one, a reserve of {reserve:g} should be faster: --reserve {reserve:g}"
            )
        say("\n  ".join(lines))
        sites.clear()

    stacks, gpus = (
        CFUNCTYPE(None, c_char_p, c_size_t),
        CFUNCTYPE(None, c_int, c_size_t, c_bool, c_double),
    )
    call("py_sum_up_spills", stacks(of_a_stack), gpus(of_a_gpu))


@functools.cache
def report_spills_at_exit(pools: "Allocator") -> None:
    read_stacks()
    report = functools.cache(lambda: _report(pools))
    atexit.register(report)
    os.register_at_fork(after_in_child=lambda: at_the_end_of_a_child(report))
    if multiprocessing.parent_process():
        at_the_end_of_a_child(report)
