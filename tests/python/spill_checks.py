"""On a card of 1 GiB. The stand-in ends the process at a copy whose kind is wrong."""

import copy
import ctypes
import io
import pickle

import torch
from checking import MIB, block, driver, expect, memory, run_checks
from torch import cuda, nn
from torch.multiprocessing.reductions import reduce_tensor

import weir

weir.use_in_pytorch(spill=weir.Spill(host_limit="3 GiB"))
runtime = ctypes.CDLL("libruntime.so")


def is_spilled(tensor):
    host_pointer = 4
    found = ctypes.c_void_p()
    address = ctypes.c_void_p(tensor.data_ptr())
    return driver.cuPointerGetAttribute(ctypes.byref(found), host_pointer, address) == 0


def fill_the_card():
    """Up to the reserve. The last is on the host, where 17 MiB are."""
    kept = []
    for size in (16, 1):
        kept.append(block(size))
        while not is_spilled(kept[-1]):
            kept.append(block(size))
    return kept


def numbers():
    return torch.arange(MIB // 4, dtype=torch.int32)


def train(batch, steps=4):
    with torch.device("cuda"):
        model = nn.Sequential(
            *(each for _ in range(6) for each in (nn.Linear(1024, 1024), nn.GELU()))
        )
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        model(torch.empty(batch * 1536, 1024, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def check_a_job_that_just_fits_spills_nothing():
    train(8)
    assert 0.85 < cuda.max_memory_allocated() / cuda.mem_get_info()[1] < 0.99, (
        cuda.max_memory_allocated()
    )
    assert memory.stats()["peak_spilled_bytes"] == 0


def check_a_job_of_twice_the_card_finishes_and_pins_few_pieces_once():
    train(20, steps=3)
    assert cuda.max_memory_allocated() > 2 * cuda.mem_get_info()[1]
    assert MIB << 10 < memory.stats()["peak_spilled_bytes"] < 1536 * MIB
    pinnings = driver.weir_standin_calls(b"cuMemHostRegister")
    cuda.empty_cache()
    train(20)
    assert 0 < pinnings < 10 and driver.weir_standin_calls(b"cuMemHostRegister") <= pinnings + 1


def check_every_copy_from_and_to_a_spilled_tensor_has_the_right_kind():
    on_card = torch.empty_like(numbers(), device="cuda")
    _ballast = fill_the_card()
    away = numbers().cuda()
    assert is_spilled(away) and not is_spilled(on_card)
    assert torch.equal(away.cpu(), numbers()) and away[77].item() == 77
    assert away[5:8].tolist() == [5, 6, 7]
    assert torch.equal(away.to("cpu", torch.float64), numbers())
    assert torch.equal(away.view(512, -1).T.cpu(), numbers().view(512, -1).T)
    assert torch.equal(on_card.copy_(away).cpu(), numbers())
    away.copy_(numbers().flip(0).long())
    assert torch.equal(away.cpu(), numbers().flip(0))
    assert torch.equal(away.copy_(on_card).cpu(), numbers())
    torch.save(away, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())).cpu(), numbers())
    assert torch.equal(away.to("cuda:1").cpu(), numbers())
    away[3] = 4
    away[::2].cpu(), away[::2].copy_(numbers()[::2]), copy.deepcopy(away)


def check_a_copy_that_does_not_block_converts_in_stream_order():
    _ballast = fill_the_card()
    away = numbers().cuda()
    pinned = numbers().long().pin_memory()
    memory_before = memory.stats()["spilled_bytes"]
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated()
    away.copy_(pinned, non_blocking=True)
    assert cuda.max_memory_allocated() == before + pinned.nbytes  # the GPU's side converts
    assert is_spilled(away) and memory.stats()["spilled_bytes"] == memory_before


def check_a_block_of_most_of_the_card_stays_on_it():
    """Transformers warms the allocator up with one of the model's size."""
    assert not is_spilled(block(900))


def check_a_copy_between_spilled_tensors_does_not_block_the_host():
    _ballast = fill_the_card()
    first, second = block(4), block(4)
    before = driver.weir_standin_calls(b"cuMemcpyAsync")
    first.copy_(second)
    assert is_spilled(first) and driver.weir_standin_calls(b"cuMemcpyAsync") == before


def check_a_tensor_that_grows_onto_the_host_keeps_its_values():
    grown = numbers().cuda()
    _ballast = fill_the_card()
    assert is_spilled(grown.resize_(8 * MIB))
    assert torch.equal(grown[: MIB // 4].cpu(), numbers())


def check_so_does_a_storage():
    grown = numbers().cuda()
    _ballast = fill_the_card()
    grown.untyped_storage().resize_(300 * MIB)
    assert is_spilled(grown) and torch.equal(grown.cpu(), numbers())


def check_tiny_tensors_stay_on_a_card_that_is_full():
    kept = [block(0.5) for _ in range(2100)] + [block(1 / 512) for _ in range(1000)]
    assert is_spilled(kept[-1]) and not is_spilled(block(1 / 1024))
    kept[-1].nonzero()


def check_a_product_gets_a_copy_on_the_card_for_as_long_as_it_runs():
    _ballast = fill_the_card()
    weight = torch.empty(2048, 2048, device="cuda")
    (weight[:1] @ weight[:, :1]).cpu()
    before = memory.stats()["live_bytes"]
    result = weight[:1] @ weight
    assert is_spilled(weight) and memory.stats()["peak_live_bytes"] >= before + weight.nbytes
    assert memory.stats()["live_bytes"] == before + result.nbytes


def check_past_the_hosts_limit_comes_an_ordinary_error():
    kept = []
    with expect.assertRaisesRegex(torch.OutOfMemoryError, "(?s)CUDA out of memory.*the host has"):
        while True:
            kept.append(block(100))
    assert len(kept) >= 37
    del kept[-1]
    block(100)


def check_a_full_card_has_room_for_what_loads_later():
    torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    _ballast = fill_the_card(), [block(0.25) for _ in range(1000)]
    assert 6 * MIB < cuda.mem_get_info()[0] < 32 * MIB
    assert runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(6 * MIB)) == 0


def check_graphs_and_memory_pools_stay_on_the_card():
    _ballast = fill_the_card()
    with cuda.graph(cuda.CUDAGraph()):
        captured = block(32)
    with cuda.use_mem_pool(cuda.MemPool()):
        private = block(32)
        with expect.assertRaises(torch.OutOfMemoryError):
            block(400)
    assert not is_spilled(captured) and not is_spilled(private)


def check_sending_a_spilled_tensor_is_refused_in_words():
    ballast = fill_the_card()
    reduce_tensor(ballast[0])
    with expect.assertRaisesRegex(RuntimeError, "has spilled to the host"):
        reduce_tensor(ballast[-1])


def check_a_spilled_tensor_may_be_used_on_other_streams():
    ballast = fill_the_card()
    ballast[-1].record_stream(cuda.Stream())
    ballast[-1].record_stream(cuda.Stream("cuda:1"))
    del ballast
    assert cuda.memory_allocated() == 0


def check_statistics_and_snapshots_have_both_sides():
    cuda.memory._record_memory_history(stacks="python")
    ballast = fill_the_card()
    stats, snapshot = memory.stats(), cuda.memory._snapshot()
    assert stats["spilled_bytes"] == 17 * MIB
    assert cuda.memory_allocated() == sum(map(len, ballast)) == stats["live_bytes"] + 17 * MIB
    assert sum(each["total_size"] for each in snapshot["segments"]) == cuda.memory_reserved()
    blocks = [one for each in snapshot["segments"] for one in each["blocks"]]
    (away,) = (each for each in blocks if each["address"] == ballast[-1].data_ptr())
    assert away["state"] == "active_allocated" and away["frames"][0]["name"] == "block"
    assert "<html>" in cuda._memory_viz.trace_plot(snapshot)
    with open("spilled.pickle", "wb") as file:
        pickle.dump(snapshot, file)
    assert weir.explain("spilled.pickle")["peak_live_bytes"] == cuda.memory_allocated()


def check_spilled_tensors_keep_their_values_through_a_sleep():
    _ballast = fill_the_card()
    with weir.label("late"):
        away = numbers().cuda()
    memory.sleep(keep="late")
    assert memory.stats()["held_bytes"] == 0
    with expect.assertRaisesRegex(RuntimeError, "asleep"):
        block(4)
    memory.wake("late")
    memory.wake()
    assert torch.equal(away.cpu(), numbers()) and memory.stats()["spilled_bytes"] == 18 * MIB


run_checks(globals())
