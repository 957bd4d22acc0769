"""Runs a job on one allocator, in a process of its own, on a GPU or on the stand-in."""

import ctypes
import multiprocessing
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal, TypeVar

import torch
from gpu_jobs import Job

import weir

Result = TypeVar("Result")
Allocator = Literal["weir", "default", "expandable"]
MEMORY_CALLS = (
    "cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemRelease", "cuMemMap", "cuMemUnmap", "cuMemSetAccess",
)  # fmt: skip
HOST_WAITS = ("cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize")
# What a context and its stacks take on the stand-in.
CONTEXT_MIB = 40


@dataclass
class Outcome:
    finished: bool
    live: int
    held: int
    seconds: float
    # Only the stand-in counts these.
    memory_calls: int
    host_waits: int


def on_stand_in() -> bool:
    return hasattr(ctypes.CDLL("libcuda.so.1"), "weir_standin_calls")


def calls(names: tuple[str, ...]) -> int:
    driver = ctypes.CDLL("libcuda.so.1")
    return sum(driver.weir_standin_calls(name.encode()) for name in names) if on_stand_in() else 0


def in_this_process(job: Job, allocator: Allocator, environment: dict[str, str]) -> Outcome:
    os.environ.update(environment)
    pools = weir.use_in_pytorch("cuda") if allocator == "weir" else None
    if allocator == "expandable":
        torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    torch.empty(1, device="cuda")
    start, finished = time.perf_counter(), True
    try:
        job(Random(1))
    except RuntimeError as failure:
        if not any(sign in str(failure) for sign in ("out of memory", "unable to find an engine")):
            raise
        finished = False
    seconds = time.perf_counter() - start
    if pools:
        live, held = pools.stats()["peak_live_bytes"], pools.stats()["peak_held_bytes"]
    else:
        live = torch.cuda.memory_stats()["requested_bytes.all.peak"]
        held = torch.cuda.max_memory_reserved()
    return Outcome(finished, live, held, seconds, calls(MEMORY_CALLS), calls(HOST_WAITS))


def in_a_child(work: Callable[[], Result]) -> Result:
    answer, reply = multiprocessing.Pipe(duplex=False)
    multiprocessing.get_context("fork").Process(target=lambda: reply.send(work())).start()
    reply.close()
    result: Result = answer.recv()
    return result


def run(job: Job, allocator: Allocator, *, card: int = 80 << 30, busy: bool = False) -> Outcome:
    """On the stand-in, the card has that many bytes free, and if it is `busy` no work is ever done
    before the host waits for it."""
    environment = {"WEIR_STANDIN_MIB": str((card >> 20) + CONTEXT_MIB)}
    if busy:
        environment["WEIR_STANDIN_BUSY"] = "1"
    return in_a_child(lambda: in_this_process(job, allocator, environment))
