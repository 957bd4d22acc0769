"""What programs expect of PyTorch's CUDA allocator."""

import ctypes
import gc
import os
import pickle
import re
from unittest import mock

import pool_checks
import torch
import torch._dynamo
from checking import MIB, block, driver, expect, memory, run_checks
from torch import cuda, nn

import weir


def stitched_block():
    """Gives it with the blocks between its pieces."""
    walls = [block(8) for _ in range(4)][::2]
    return block(16), walls


def check_statistics_follow_the_tensors():
    block(32)
    small = torch.empty(3, device="cuda")
    stats = cuda.memory_stats()
    assert small.data_ptr() % 512 == 0
    assert (cuda.memory_allocated(), stats["requested_bytes.all.current"]) == (512, 12)
    assert (stats["allocation.all.allocated"], stats["allocation.large_pool.freed"]) == (2, 1)
    assert cuda.max_memory_reserved() == memory.stats()["peak_held_bytes"] >= 32 * MIB
    del small
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    assert cuda.max_memory_reserved() == cuda.max_memory_allocated() == 0


def check_a_warm_pair_calls_no_driver():
    def calls():
        # PyTorch itself asks this for each tensor.
        return driver.weir_standin_calls(b"") - driver.weir_standin_calls(
            b"cuDevicePrimaryCtxGetState"
        )

    with cuda.stream(cuda.Stream()):
        block(1)
        before = calls()
        block(1)
        assert calls() == before


def check_an_external_stream_may_end_after_its_tensors():
    block(1)
    cuda.synchronize()
    for _ in range(3):
        handle = ctypes.c_void_p()
        assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
        external = cuda.ExternalStream(handle.value)
        with cuda.stream(external):
            block(32)
        block(32).record_stream(external)
        assert driver.cuStreamDestroy_v2(handle) == 0
    cuda.synchronize()
    cuda.empty_cache()
    assert cuda.memory_reserved() == 0


def check_an_external_stream_may_end_before_its_tensors():
    block(1)
    for turn in range(200):
        handle = ctypes.c_void_p()
        assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
        with cuda.stream(cuda.ExternalStream(handle.value)):
            result = block(4)
        assert driver.cuStreamDestroy_v2(handle) == 0
        del result
        assert cuda.memory_reserved() < 600 << 20
        if turn == 150:
            block(cuda.mem_get_info()[0] // 2**20 + 8)  # needs what those streams have freed
        if turn in (150, 160):
            cuda.empty_cache()
            assert cuda.memory_reserved() == 0
        if turn == 170:
            memory.sleep()
            assert cuda.memory_reserved() == 0
            memory.wake()


def check_the_settings_in_a_snapshot_can_be_set_again():
    block(1)
    settings = cuda.memory._snapshot()["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"]
    assert "expandable_segments:True" in settings
    torch._C._accelerator_setAllocatorSettings(settings)


def check_running_out_reaches_observers_and_accelerate():
    from accelerate.utils.memory import should_reduce_batch_size

    told = []
    cuda.set_per_process_memory_fraction(0.1)
    torch._C._cuda_attach_out_of_memory_observer(lambda gpu, size, *_: told.append((gpu, size)))
    with expect.assertRaises(torch.OutOfMemoryError) as raised:
        block(110)
    assert should_reduce_batch_size(raised.exception)
    assert told == [(0, 110 * MIB)] and cuda.memory_stats()["num_ooms"] == 1
    cuda.set_per_process_memory_fraction(1.0)
    block(110)


def check_a_snapshot_adds_up_and_opens_in_the_viewer_and_in_explain():
    cuda.memory._record_memory_history(stacks="python")
    large, _walls = stitched_block()
    snapshot = cuda.memory._snapshot()
    assert (
        sum(each["total_size"] for each in snapshot["segments"])
        == cuda.memory_reserved()
        == 32 * MIB
    )
    (own,) = (each for each in snapshot["segments"] if each["address"] == large.data_ptr())
    assert own["blocks"][0]["frames"][1]["name"] == "stitched_block"
    assert "<html>" in cuda._memory_viz.trace_plot(snapshot)
    assert "total_reserved: 32.0MiB" in cuda._memory_viz.segsum(snapshot)
    with open("snapshot.pickle", "wb") as file:
        pickle.dump(snapshot, file)
    report = weir.explain("snapshot.pickle")
    assert report["at_end"]["held_bytes"] == report["peak_live_bytes"] == 32 * MIB


def check_the_profiler_sees_allocations():
    cuda.init()
    with torch.autograd.profiler.profile(profile_memory=True) as seen:
        kept = block(3)
    assert kept.nbytes in [each.device_memory_usage for each in seen.function_events]


def check_cudnn_takes_a_workspace_while_it_benchmarks():
    os.environ["WEIR_STANDIN_WORKSPACE"] = str(48 * MIB)
    torch.backends.cudnn.benchmark = True
    nn.Conv2d(4, 4, 3).cuda()(torch.empty(1, 4, 16, 16, device="cuda"))
    assert cuda.max_memory_allocated() > 48 * MIB


def check_record_stream_holds_a_block_back_also_for_another_gpu():
    os.environ["WEIR_STANDIN_BUSY"] = "1"
    for gpu in (0, 2):
        used = block(4)
        address = used.data_ptr()
        used.record_stream(cuda.Stream(gpu))
        del used
        assert block(4).data_ptr() != address
    assert driver.weir_standin_calls(b"cuEventSynchronize") == 0


def check_record_stream_for_another_gpu_counts_once():
    used, other = block(4), cuda.Stream(2)
    for _ in range(100):
        used.record_stream(other)
    before = driver.weir_standin_calls(b"cuEventRecord")
    del used
    assert driver.weir_standin_calls(b"cuEventRecord") == before + 1


def check_copies_reach_a_peer_which_is_granted_only_then():
    values = torch.arange(3).cuda()
    there = block(1, "cuda:2")
    assert driver.weir_standin_mappings() == 2
    assert values.to(there.device).tolist() == [0, 1, 2]
    assert driver.weir_standin_mappings() == 3
    assert values.to(there.device).to("cuda:0").tolist() == [0, 1, 2]
    assert driver.weir_standin_mappings() == 4


def check_copies_go_both_ways_between_gpus_that_are_no_peers():
    assert torch.arange(3).cuda().to("cuda:1").to("cuda:0").tolist() == [0, 1, 2]


def check_a_miss_puts_no_fence_into_another_librarys_capture():
    theirs, graph = cuda.Stream(), ctypes.c_void_p()
    with cuda.stream(theirs):
        block(8)
    handle = ctypes.c_void_p(theirs.cuda_stream)
    assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
    before = driver.weir_standin_calls(b"cuEventRecord")
    block(8)
    assert driver.weir_standin_calls(b"cuEventRecord") == before
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0


def check_nccl_does_not_register_captured_buffers():
    assert os.environ["NCCL_GRAPH_REGISTER"] == "0"


def check_graphs_share_a_pool_which_goes_back_after_them():
    source, target = torch.arange(1024).cuda(), torch.empty(1024, dtype=torch.long, device="cuda")
    pool, graphs = cuda.graph_pool_handle(), [cuda.CUDAGraph() for _ in range(3)]
    for size, graph in enumerate(graphs, 1):
        with cuda.graph(graph, pool=pool):
            block(20 * size)
            target.copy_(source.clone())
    assert 60 * MIB <= memory.stats()["graph_bytes"] <= 66 * MIB
    cuda.empty_cache()
    others = [torch.zeros(1024, dtype=torch.long).cuda() for _ in range(8)]
    graphs[0].replay()
    assert target.tolist() == source.tolist() and not any(each.cpu().any() for each in others)
    del graphs, graph
    gc.collect()
    cuda.empty_cache()
    assert cuda.memory_reserved() <= 6 * MIB


def check_a_checkpoint_brings_a_freed_block_back_at_its_address():
    graph = cuda.CUDAGraph()
    with cuda.graph(graph), weir.label("outputs"):
        large, walls = stitched_block()
    addresses = {each.data_ptr() for each in (large, *walls)}
    state = torch._C._cuda_getCheckpointState(0, graph.pool())
    del large, walls
    assert torch._C._cuda_checkPoolLiveAllocations(0, graph.pool(), set())
    torch._C._cuda_setCheckpointPoolState(0, state, [], [])
    assert torch._C._cuda_checkPoolLiveAllocations(0, graph.pool(), addresses)
    assert cuda.memory_allocated() >= 32 * MIB
    memory.sleep(keep="outputs")  # which they must still be


def check_graph_trees_record_two_branches():
    trunk = torch.compile(lambda x: (x + 1, x + 2), backend="cudagraphs")
    branches = [torch.compile(each, backend="cudagraphs") for each in (torch.sin, lambda x: x * 2)]
    x = torch.empty(256, device="cuda")
    for step in range(8):
        torch.compiler.cudagraph_mark_step_begin()
        outputs = trunk(x)
        outputs += (branches[step // 4](outputs[0]),)
        assert len({each.data_ptr() for each in outputs}) == 3
        del outputs
    assert driver.weir_standin_calls(b"cuGraphLaunch") >= 8


def check_sleep_keeps_what_is_named_and_graphs_replay_after_it():
    with weir.label("weights"):
        weights = torch.arange(100).cuda()
    with weir.label("cache"):
        cache = block(64)
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        result = weights.clone()
    memory.sleep(keep="weights")
    assert cuda.memory_reserved() == 0
    with expect.assertRaisesRegex(RuntimeError, "asleep"):
        block(1)
    memory.wake(["weights"])
    assert cuda.memory_reserved() < cache.nbytes / 4
    memory.wake()
    graph.replay()
    assert result.tolist() == list(range(100))


def check_a_graph_that_is_deleted_during_a_sleep_needs_no_memory_at_the_wake():
    weights = torch.arange(100).cuda()
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        block(64)
        weights.clone()
    memory.sleep()
    del graph
    memory.wake()
    assert cuda.memory_reserved() < 16 << 20
    assert weights.tolist() == list(range(100))


def check_a_label_to_keep_or_wake_needs_a_tensor_on_some_gpu():
    with weir.label("weights"):
        weights = torch.arange(100).cuda()
    _elsewhere = block(4, "cuda:2")
    with expect.assertRaisesRegex(ValueError, '"weight"'):
        memory.sleep(keep="weight")
    memory.sleep(keep="weights")
    with expect.assertRaisesRegex(ValueError, '"weight"'):
        memory.wake("weight")
    memory.wake("weights")
    assert weights.tolist() == list(range(100))


def check_a_label_follows_its_work_into_the_backward_pass_and_through_compile():
    def labelled(x):
        with weir.label("inner"):
            return x * 3

    x = torch.empty(MIB, device="cuda", requires_grad=True)
    memory.start_recording("labels.csv")
    with weir.label("encoder"):
        y = x * 2
    loss = torch.compile(labelled, backend="aot_eager")(y).sum()
    with weir.label("backward"):
        loss.backward()
    memory.stop_recording()
    with open("labels.csv") as rows:
        labels = [
            row.strip().split(",")[6]
            for row in rows
            if f",{x.nbytes}," in row and "allocate" in row
        ]
    assert labels == ["encoder", "inner", "backward/inner", "backward/encoder"], labels


def check_one_label_sleeps_while_the_others_work():
    with weir.label("weights"):
        weights = torch.arange(100).cuda()
    with weir.label("cache"):
        cache = block(700)
    cache[:3].copy_(torch.arange(3))
    memory.sleep(only="cache")
    block(900)
    assert weights.clone().tolist() == list(range(100))
    memory.sleep(only=[])
    memory.wake("cache")
    assert cache[:3].tolist() == [0, 1, 2]


def check_a_wake_that_fails_on_one_gpu_leaves_all_asleep():
    first, second = torch.arange(3).cuda(), block(600, "cuda:2")
    memory.sleep()
    cuda.set_per_process_memory_fraction(0.1, 2)
    with expect.assertRaises(MemoryError):
        memory.wake()
    assert memory.stats()["held_bytes"] == 0
    cuda.set_per_process_memory_fraction(1.0, second.device)
    memory.wake()
    assert first.tolist() == [0, 1, 2]


def check_the_error_begins_as_pytorchs_and_advises_only_what_python_can_do():
    cuda.set_per_process_memory_fraction(0.5)
    _kept = block(300)
    with expect.assertRaises(torch.OutOfMemoryError) as raised:
        block(400)
    free = cuda.mem_get_info()[0] / MIB
    assert str(raised.exception).startswith(
        "CUDA out of memory. Tried to allocate 400.00 MiB. GPU 0 has a total capacity of 1024.00 MiB of "
        f"which {free:.2f} MiB is free. 512.00 MiB allowed; Of the allocated memory 300.00 MiB is "
        "allocated by PyTorch, and 0 bytes is reserved by PyTorch but unallocated."
    ), raised.exception
    assert "memory fraction" in str(raised.exception)
    assert not re.search("buffers|weir::|spill", str(raised.exception))


def check_segments_and_holes_are_counted_as_a_snapshot_shows_them():
    _kept = [block(size) for size in (0.25, 0.25, 0.25, 30, 30, 30, 0.5, 0.5, 0.5)][::2]
    stats, segments = cuda.memory_stats(), cuda.memory_snapshot()
    for kind in ("small", "large"):
        own = [each for each in segments if each["segment_type"] == kind]
        split = [each["blocks"] for each in own if len(each["blocks"]) > 1]
        holes = [each["size"] for blocks in split for each in blocks if each["state"] == "inactive"]
        assert stats[f"segment.{kind}_pool.current"] == len(own) > 0
        assert stats[f"inactive_split.{kind}_pool.current"] == len(holes) > 0
        assert stats[f"inactive_split_bytes.{kind}_pool.current"] == sum(holes)
        assert stats[f"reserved_bytes.{kind}_pool.current"] == sum(e["total_size"] for e in own)
    cuda.empty_cache()
    assert cuda.memory_stats()["num_sync_all_streams"] == stats["num_sync_all_streams"] + 1


def check_released_memory_has_the_stack_of_its_release_or_else_of_its_making():
    for context, function in (("all", "empty_cache"), ("alloc", "block")):
        cuda.memory._record_memory_history(context=context, stacks="python", clear_history=True)
        block(4)
        cuda.empty_cache()
        last = cuda.memory._snapshot()["device_traces"][0][-1]
        assert (last["action"], last["frames"][0]["name"]) == ("segment_unmap", function), last


def check_without_caching_each_tensor_is_the_drivers():
    cached = block(8)
    free = cuda.mem_get_info()[0]
    cuda.memory.caching_allocator_enable(False)
    uncached = block(64)
    uncached.record_stream(cuda.Stream())
    assert (cuda.memory_allocated(), cuda.mem_get_info()[0]) == (8 * MIB, free - 64 * MIB)
    with expect.assertRaisesRegex(torch.OutOfMemoryError, "caching is off"):
        block(2000)
    cuda.memory.caching_allocator_enable(True)
    del uncached, cached
    assert (cuda.memory_allocated(), cuda.mem_get_info()[0]) == (0, free)


def check_after_a_failed_capture_its_memory_goes_back_and_the_pool_sleeps():
    graph, side, made = cuda.CUDAGraph(), cuda.Stream(), ctypes.c_void_p()
    with cuda.stream(side):
        graph.capture_begin()
        block(200)
        assert driver.cuStreamEndCapture(ctypes.c_void_p(side.cuda_stream), ctypes.byref(made)) == 0
    block(900)
    cuda.empty_cache()
    assert cuda.memory_reserved() <= 4 * MIB  # for the state of its random numbers
    memory.sleep()
    memory.wake()
    torch._C._cuda_endAllocateToPool(0, (1, 0))  # as libraries do, to clean up
    torch._C._cuda_releasePool(0, (1, 0))


def check_what_cannot_be_honoured_is_an_error():
    cuda.init()
    block(1)
    with expect.assertRaisesRegex(ValueError, "share one pool"):
        weir.use_in_pytorch(budget=MIB)
    with (
        mock.patch("torch.__version__", "2.99.0"),
        expect.assertRaisesRegex(RuntimeError, "2.99.0"),
    ):
        weir._compile.load_hook("cuda")


if __name__ == "__main__":
    run_checks(vars(pool_checks) | globals())
