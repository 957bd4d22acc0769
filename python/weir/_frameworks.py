"""Puts weir's pools under PyTorch and CuPy. Neither is imported until it is asked for."""

import functools
import gc
import json
import os
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any, Literal

from weir import _labels
from weir._allocator import Allocator, Size, gpu_pools, options_of
from weir._compile import load_hook
from weir._native import call, library
from weir._spills import Spill, resize_storages_through_tensors

_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_REPORTED = "WEIR_REPORTED_SETTINGS"
_in_pytorch: dict[str, Allocator] = {}


def _report_expandable_segments() -> None:
    """Libraries read these variables to learn whether tensors lie in mapped pages."""
    before = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    given = next(iter(before.values()), "")
    if "expandable_segments" not in given:
        both = ",".join(filter(None, [given.strip(", "), "expandable_segments:True"]))
        os.environ.update(dict.fromkeys(_SETTINGS, both))
        os.environ[_REPORTED] = json.dumps([both, before])


def _undo_the_parents_report() -> None:
    """PyTorch reads only the first variable, which would hide this process's own second one."""
    reported, before = json.loads(os.environ.pop(_REPORTED, "[null, {}]"))
    for name in _SETTINGS:
        if name in os.environ and os.environ[name] == reported:
            del os.environ[name]
            if name in before:
                os.environ[name] = before[name]


def _refuse_if_cuda_is_in_use() -> None:
    import torch

    if not torch.backends.cuda.is_built():
        raise RuntimeError('this PyTorch was built without CUDA; try use_in_pytorch("cpu")')
    if not torch.cuda.is_initialized():
        return
    figures = map(torch.cuda.memory_stats, range(torch.cuda.device_count()))
    if any(
        each["allocation.all.allocated"] or each["reserved_bytes.all.current"] for each in figures
    ):
        raise RuntimeError(
            "PyTorch has made tensors on a GPU already; call weir.use_in_pytorch() earlier"
        )
    if torch.cuda.get_allocator_backend() == "native" and torch._C._cuda_isHistoryEnabled():
        raise RuntimeError(
            "PyTorch is recording its memory's history; call weir.use_in_pytorch() before that"
        )


def _wrap_operators() -> None:
    room = load_hook("cuda").weir_room_on_the_card
    load_hook("spilling").weir_wrap_operators(c_void_p(library.weir_py_bridge()), room)
    resize_storages_through_tensors()


def use_in_pytorch(
    device: Literal["cuda", "cpu"] = "cuda",
    *,
    budget: Size | None = None,
    checked: bool = False,
    spill: bool | Spill = False,
) -> Allocator:
    """From now on, tensors on that kind of device come from weir, within `budget` on each.
    With `spill`, those that do not fit on a GPU go to the host.

    For "cuda", call it before the first tensor on a GPU. The first call for each version of PyTorch
    compiles a file, which needs a C++ compiler. A second call gives the same object.
    """
    if device not in ("cuda", "cpu"):
        raise ValueError(f'the device must be "cuda" or "cpu", not {device!r}')
    if spill and device == "cpu":
        raise ValueError("only tensors on a GPU can spill")
    options = options_of(budget, checked, spill)
    import torch

    if device in _in_pytorch:
        if device == "cuda":
            gpu_pools(options)
        else:
            _in_pytorch[device]._add_options(options)
        if spill:
            _wrap_operators()
        return _in_pytorch[device]
    if device == "cuda":
        _refuse_if_cuda_is_in_use()
        _undo_the_parents_report()
    hook = load_hook(device)
    pools = gpu_pools(options) if device == "cuda" else Allocator(options, on_host=True)
    if pools._options.spill:
        load_hook("spilling")
    hook.weir_install.restype = c_char_p
    if refusal := hook.weir_install(c_void_p(library.weir_py_bridge())):
        raise RuntimeError(refusal.decode(errors="replace"))
    if device == "cuda":
        # Peers would keep the pages of a captured collective across a sleep, and hang.
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
        torch.cuda._lazy_call(_report_expandable_segments)
        _labels.listeners.append(hook.weir_note_label)
        pools._before_sleep_or_wake.append(hook.weir_end_unused_pools)
    if pools._options.spill:
        _wrap_operators()
    _in_pytorch[device] = pools
    return pools


@functools.cache
def _limit_of_arrays(gpu: int) -> int:
    """CuPy's variable has a number of bytes, or a percentage of the GPU. 0 is no limit."""
    given = os.environ.get("CUPY_GPU_MEMORY_LIMIT", "0")
    if not given.endswith("%"):
        return max(int(given), 0)
    capacity = c_size_t()
    call("py_capacity", gpu, byref(capacity))
    return max(int(float(given[:-1]) / 100 * capacity.value), 0)


class Block:
    """The owner of a CuPy array's memory. It keeps its stream alive."""

    address = 0

    def __init__(self, size: int, gpu: int, stream: Any) -> None:  # noqa: ANN401
        made, limit = c_void_p(), _limit_of_arrays(gpu) or 2**63
        call("py_allocate", gpu, min(size, 2**62), stream.ptr, limit, byref(made))
        self.address, self._gpu, self._stream, self._call = made.value or 0, gpu, stream, call
        self._size, self._handle = size, stream.ptr

    def __del__(self) -> None:
        if self.address:
            self._call("py_free", self._gpu, self.address, self._size, self._handle)


def use_in_cupy(
    *, budget: Size | None = None, checked: bool = False, spill: bool | Spill = False
) -> Allocator:
    """From now on, arrays come from weir, in the order of the stream that is current then."""
    import cupy

    pools = gpu_pools(options_of(budget, checked, spill))
    if spill and "cuda" in _in_pytorch:
        _wrap_operators()
    call("py_admit_all_peers")

    def allocate(size: int) -> object:
        gpu, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()
        try:
            block = Block(size, gpu, stream)
        except MemoryError:
            gc.collect()
            try:
                block = Block(size, gpu, stream)
            except MemoryError as failure:
                held = pools.stats(index=gpu)["held_bytes"]
                limit = min(filter(None, [pools.budget, _limit_of_arrays(gpu)]), default=0)
                raise cupy.cuda.memory.OutOfMemoryError(size, held, limit) from failure
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, gpu), 0)

    cupy.cuda.set_allocator(allocate)
    return pools
