"""MemPools, and memory of cudaMalloc's. cuda_checks.py runs these."""

import ctypes
import os
import struct

import torch
from checking import MIB, block, driver, expect, memory
from torch import cuda


class OwnAllocator:
    """As a library's for collectives. `managed` memory is not on the card until it is touched."""

    def __init__(self, managed=False):
        cuda.init()
        self.held, self.taken, self.managed = {}, [], managed
        given = (ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
        self.functions = (
            ctypes.CFUNCTYPE(ctypes.c_void_p, *given)(self.take),
            ctypes.CFUNCTYPE(None, ctypes.c_void_p, *given)(self.give),
        )
        addresses = (ctypes.cast(each, ctypes.c_void_p).value for each in self.functions)
        self.native = torch._C._cuda_customAllocator(*addresses)

    def take(self, size, gpu, stream):
        made, size = ctypes.c_uint64(), ctypes.c_size_t(size)
        if self.managed:
            driver.cuMemHostAlloc(ctypes.byref(made), size, 3)
        elif driver.cuMemAlloc_v2(ctypes.byref(made), size) != 0:
            return None
        self.held[made.value] = size.value
        self.taken.append(made.value)
        return made.value

    def give(self, address, size, gpu, stream):
        (driver.cuMemFreeHost if self.managed else driver.cuMemFree_v2)(ctypes.c_uint64(address))
        del self.held[address]


def is_mapped(tensor):
    handle, address = ctypes.c_uint64(), ctypes.c_void_p(tensor.data_ptr())
    return driver.cuMemRetainAllocationHandle(ctypes.byref(handle), address) == 0


def check_a_memory_pool_keeps_its_blocks_and_may_lend_them():
    cuda.set_per_process_memory_fraction(0.1)
    pool = cuda.MemPool(use_on_oom=True)
    with cuda.use_mem_pool(pool):
        address = block(80).data_ptr()
    assert sum(each["total_size"] for each in pool.snapshot()) == 80 * MIB
    assert block(60).data_ptr() == address
    del pool
    assert cuda.memory_reserved() == 0


def check_a_pool_with_an_allocator_splits_its_segments_and_counts_them():
    own = OwnAllocator()
    pool = cuda.MemPool(own.native)
    with cuda.use_mem_pool(pool):
        kept = [block(size) for size in [1 / 128] * 400 + [4, 4, 50]]
    assert [own.held[each] // MIB for each in own.taken] == [2, 2, 20, 50]
    assert {each["address"]: each["total_size"] for each in pool.snapshot()} == own.held
    assert cuda.memory_reserved() == cuda.max_memory_reserved() == 74 * MIB
    assert cuda.memory_allocated() == sum(each.nbytes for each in kept)
    last = kept.pop()
    del kept
    cuda.empty_cache()
    assert len(own.held) == 4
    del pool
    assert list(own.held) == [last.data_ptr()]
    del last
    cuda.empty_cache()
    assert not own.held and cuda.memory_reserved() == memory.stats()["peak_held_bytes"] == 0


def check_its_segments_are_announced_with_their_pool():
    own = OwnAllocator()
    cuda.memory._record_memory_history(stacks="python")
    pool = cuda.MemPool(own.native)
    with cuda.use_mem_pool(pool):
        block(30)
    assert pool.snapshot()[0]["segment_pool_id"] == pool.id
    del pool
    events = [each for each in cuda.memory._snapshot()["device_traces"][0] if "addr" in each]
    assert [each["action"] for each in events] == [
        "segment_alloc", "alloc", "free_requested", "free_completed", "segment_free",
    ]  # fmt: skip
    assert all(each["addr"] == own.taken[0] and each["frames"] for each in events)


def check_its_block_serves_again_once_another_stream_is_done_with_it():
    os.environ["WEIR_STANDIN_BUSY"] = "1"
    own, side = OwnAllocator(), cuda.Stream()
    pool = cuda.MemPool(own.native)
    with cuda.use_mem_pool(pool):
        for _ in range(20):
            used = block(30)
            address = used.data_ptr()
            used.record_stream(side)
            del used
            assert block(30).data_ptr() != address
            cuda.synchronize()
    assert len(own.taken) == 2


def check_it_and_the_main_pool_give_each_other_room_on_the_card_and_below_a_cap():
    own = OwnAllocator()
    pool = cuda.MemPool(own.native)
    for fraction, size in ((1.0, 700), (0.4, 300)):
        cuda.set_per_process_memory_fraction(fraction)
        block(size)
        with cuda.use_mem_pool(pool):
            kept = block(size)
        with expect.assertRaisesRegex(torch.OutOfMemoryError, f"other pools hold {size} MiB"):
            block(size)
        del kept
        kept = block(size)
        with cuda.use_mem_pool(pool), expect.assertRaises(torch.OutOfMemoryError):
            block(size)
        assert not own.held
        del kept
        cuda.empty_cache()


def check_segments_that_a_library_may_know_of_stay_until_their_pool_ends():
    for is_listed in (True, False):
        own = OwnAllocator()
        pool = cuda.MemPool(own.native, no_split=not is_listed)
        with cuda.use_mem_pool(pool):
            block(700)
        if is_listed:
            pool.snapshot()
        with expect.assertRaises(torch.OutOfMemoryError):
            block(700)
        assert len(own.held) == 1
        del pool
        block(700)
        assert not own.held


def check_memory_that_is_not_on_the_card_takes_no_room_there():
    own = OwnAllocator(managed=True)
    pool = cuda.MemPool(own.native)
    with cuda.use_mem_pool(pool):
        _larger_than_the_card = block(1200)
    block(900)


def check_a_pool_that_lends_takes_no_segment_for_another():
    own = OwnAllocator(managed=True)
    pool = cuda.MemPool(own.native, use_on_oom=True)
    with cuda.use_mem_pool(pool):
        _pin = block(2)
    _all = block(cuda.mem_get_info()[0] // (2 * MIB) * 2)
    assert block(8).data_ptr() == own.taken[0] + 2 * MIB
    with expect.assertRaises(torch.OutOfMemoryError):
        block(30)
    assert len(own.taken) == 1


def check_no_split_gives_each_tensor_a_segment():
    own = OwnAllocator()
    for pool in (cuda.MemPool(own.native, no_split=True), cuda.MemPool(no_split=True)):
        with cuda.use_mem_pool(pool):
            kept = [block(4), block(4), block(1 / 64)]
            del kept[0]
            kept.append(block(4))
        assert [len(each["blocks"]) for each in pool.snapshot()] == [1, 1, 1]


def check_graphs_share_the_blocks_of_a_pool_with_an_allocator_which_then_stay():
    own = OwnAllocator()
    pool, graphs = cuda.MemPool(own.native), [cuda.CUDAGraph() for _ in range(3)]
    for graph in graphs:
        with cuda.graph(graph), cuda.use_mem_pool(pool):
            block(600)[:8].copy_(block(1)[:8])
    with expect.assertRaises(torch.OutOfMemoryError):
        block(600)
    assert sorted(own.held.values()) == [2 * MIB, 600 * MIB]


def check_the_end_of_a_pool_leaves_the_others_alone():
    own = OwnAllocator()
    ending, staying = [cuda.MemPool(), cuda.MemPool(own.native)], cuda.MemPool(own.native)
    kept = block(200)
    for pool in (*ending, staying):
        with cuda.use_mem_pool(pool):
            block(40)
    del kept, ending
    assert list(own.held.values()) == [40 * MIB]
    assert 200 * MIB <= cuda.memory_reserved() <= 240 * MIB


def check_while_expandable_segments_are_off_tensors_have_legacy_handles():
    assert is_mapped(block(1))
    assert "expandable_segments:True" in os.environ["PYTORCH_CUDA_ALLOC_CONF"]
    assert cuda.memory._snapshot()["allocator_settings"]["expandable_segments"]
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
    first, second, graph = block(4), block(4), cuda.CUDAGraph()
    with cuda.graph(graph):
        captured = block(4).copy_(first)
    torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    assert [is_mapped(each) for each in (first, captured, block(4))] == [False, False, True]
    _, handle, _, offset, *_ = second.untyped_storage()._share_cuda_()
    assert (len(handle), handle[1:2], offset) == (66, b"c", 4 * MIB)
    assert struct.unpack_from("Q", handle, 2) == (first.data_ptr(),)
