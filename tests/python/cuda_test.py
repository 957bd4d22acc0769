"""The real CUDA build of PyTorch on weir, over the stand-in driver. No kernel runs."""

import json
import pathlib
import textwrap

from support import ON_THE_STAND_IN, PackageTest, needs_the_stand_in

import weir

CHECKS = pathlib.Path(__file__).with_name("cuda_checks.py")


@needs_the_stand_in
class OnCuda(PackageTest):
    def script(self, text):
        path = self.folder / "script.py"
        path.write_text(textwrap.dedent(text))
        return path

    def test_each_check(self):
        results = json.loads(self.python(CHECKS, **ON_THE_STAND_IN).splitlines()[-1])
        self.assertGreater(len(results), 15)
        for name, failure in results.items():
            with self.subTest(name):
                self.assertIsNone(failure)

    def test_graphs_and_private_pools_work_in_a_checked_pool(self):
        chosen = ["graphs_share", "memory_pool_keeps", "sleep_keeps"]
        output = self.python(CHECKS, *chosen, WEIR_CHECKED="1", **ON_THE_STAND_IN)
        self.assertEqual(list(json.loads(output.splitlines()[-1]).values()), [None] * len(chosen))

    def test_a_script_that_runs_out_under_torchrun_is_explained(self):
        script = self.script("""
            import sys, torch
            print(torch.cuda.get_allocator_backend(), sys.argv[1:], flush=True)
            kept = [torch.empty(40 << 20, dtype=torch.uint8, device="cuda") for _ in range(2)]
        """)
        launch = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1", "-m", "weir"]
        done = self.start(*launch, "--budget=64 MiB", script, "--budget", "x", **ON_THE_STAND_IN)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("weir ['--budget', 'x']", done.stdout)
        self.assertIn("OutOfMemoryError: CUDA out of memory.", done.stderr)
        (page,) = self.folder.glob("weir-rank0-*-gpu0.html")
        self.assertIn(f"its page {page}", done.stderr)
        self.assertEqual(weir.explain(page.with_suffix(".csv"))["ooms"][0]["cause"], "capacity")

    def test_a_checked_script_ends_with_its_faults(self):
        script = self.script("""
            import ctypes, torch
            cells = torch.tensor([1, 2, 3]).cuda()
            assert cells.data_ptr() % 512 == 0
            fill = ctypes.CDLL("libcuda.so.1").cuMemsetD8Async
            fill(ctypes.c_uint64(cells.data_ptr() + 24), 0, ctypes.c_size_t(1), None)
        """)
        done = self.start("-m", "weir", "--checked", script, **ON_THE_STAND_IN)
        self.assertIn("24 bytes) was written at offset 24, past its end", done.stderr)

    def test_a_spawned_process_runs_on_weir_and_shares_a_tensor_and_no_file_is_left(self):
        script = self.script("""
            import torch

            def double(sent):
                sent.copy_(sent.cpu() * 2)
                torch.cuda.synchronize()

            if __name__ == "__main__":
                before = torch.empty(5, device="cuda")
                sent = torch.tensor([1, 2, 3]).cuda()
                child = torch.multiprocessing.get_context("spawn").Process(target=double, args=[sent])
                child.start()
                child.join()
                try:
                    torch.empty(1 << 40, device="cuda")
                except torch.OutOfMemoryError:
                    print(sent.tolist())
        """)
        self.assertEqual(self.python("-m", "weir", script, **ON_THE_STAND_IN), "[2, 4, 6]\n")
        self.assertEqual(list(self.folder.glob("weir-*")), [])

    def test_a_users_own_setting_for_nccl_stays(self):
        text = "import os, weir; weir.use_in_pytorch(); print(os.environ['NCCL_GRAPH_REGISTER'])"
        self.assertEqual(self.program(text, NCCL_GRAPH_REGISTER="1", **ON_THE_STAND_IN), "1\n")

    def test_a_sent_tensor_stays_awake_while_it_is_mapped_and_outlasts_a_queued_copy(self):
        script = self.script("""
            import torch, weir

            def receive(pipe):
                own = torch.empty(4, dtype=torch.long, device="cuda")
                held = pipe.recv()
                pipe.send(held.tolist())
                pipe.recv()
                own.copy_(held)
                del held
                pipe.send(own.tolist())
                pipe.recv()

            if __name__ == "__main__":
                memory = weir._allocator.gpu_pools(None)
                context = torch.multiprocessing.get_context("spawn")
                ours, theirs = context.Pipe()
                child = context.Process(target=receive, args=[theirs], daemon=True)
                child.start()
                sent = torch.arange(4).cuda()
                large = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")

                def held_asleep():
                    memory.sleep()
                    held = memory.stats()["held_bytes"] >> 20
                    memory.wake()
                    return held

                ours.send(sent)
                print(held_asleep(), ours.recv(), held_asleep())
                sent.copy_(torch.arange(4) + 10)
                torch.cuda.synchronize()
                ours.send(None)
                print(ours.recv(), held_asleep())
                memory.sleep()
                try:
                    ours.send(sent)
                except RuntimeError as refusal:
                    print(refusal)
        """)
        self.assertEqual(
            self.python(
                "-m", "weir", script, WEIR_STANDIN_BUSY="1", **ON_THE_STAND_IN
            ).splitlines(),
            [
                "2 [0, 1, 2, 3] 2",
                "[10, 11, 12, 13] 0",
                "a tensor that sleeps cannot be sent; wake it first",
            ],
        )
