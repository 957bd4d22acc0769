"""Puts weir's pools under PyTorch and CuPy. Neither is imported until it is asked for."""

import gc
import os
from ctypes import byref, c_void_p
from typing import Any, Literal

from weir import _labels
from weir._allocator import Allocator, Size, gpu_pools, parse_budget
from weir._compile import load_hook
from weir._native import call, library

_in_pytorch: set[str] = set()


def use_in_pytorch(
    device: Literal["cuda", "cpu"] = "cuda", *, budget: Size | None = None, checked: bool = False
) -> Allocator:
    """From now on, tensors on that kind of device come from weir, within `budget` on each.

    For "cuda", call it before anything uses the GPU. The first call for each version of PyTorch
    compiles a file, which needs a C++ compiler.
    """
    if device not in ("cuda", "cpu"):
        raise ValueError(f'the device must be "cuda" or "cpu", not {device!r}')
    most = parse_budget(budget)
    import torch

    if device in _in_pytorch:
        raise RuntimeError(f"weir is PyTorch's {device} allocator already")
    if device == "cuda" and not torch.backends.cuda.is_built():
        raise RuntimeError('this PyTorch was built without CUDA; try use_in_pytorch("cpu")')
    if device == "cuda" and torch.cuda.is_initialized():
        raise RuntimeError("PyTorch has started CUDA already; call weir.use_in_pytorch() earlier")
    hook = load_hook(device)
    if device == "cuda":
        pools = gpu_pools(most, checked=checked)
        # Peers would keep the pages of a captured collective across a sleep, and hang.
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
    else:
        pools = Allocator(on_host=True, budget=most, checked=checked)
    hook.weir_install(c_void_p(library.weir_py_bridge()))
    if device == "cuda":
        _labels.listeners.append(hook.weir_note_label)
        pools._before_a_wake.append(hook.weir_end_unused_pools)
    _in_pytorch.add(device)
    return pools


class Block:
    """The owner of a CuPy array's memory. It keeps its stream alive."""

    address = 0

    def __init__(self, size: int, gpu: int, stream: Any) -> None:  # noqa: ANN401
        made = c_void_p()
        call("py_allocate", gpu, min(size, 2**63), stream.ptr, byref(made))
        self.address, self._gpu, self._stream, self._call = made.value or 0, gpu, stream, call
        self._handle = stream.ptr

    def __del__(self) -> None:
        if self.address:
            self._call("py_free", self._gpu, self.address, self._handle)


def use_in_cupy(*, budget: Size | None = None, checked: bool = False) -> Allocator:
    """From now on, arrays come from weir, in the order of the stream that is current then."""
    import cupy

    pools = gpu_pools(parse_budget(budget), checked=checked)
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
                raise cupy.cuda.memory.OutOfMemoryError(size, held, pools.budget or 0) from failure
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, gpu), 0)

    cupy.cuda.set_allocator(allocate)
    return pools
