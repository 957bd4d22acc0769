"""`python -m weir` and WEIR_PYTORCH=1, with real launchers."""

import os
import re
import sysconfig
from pathlib import Path

from support import ON_THE_STAND_IN, PackageTest, needs_the_stand_in

import weir


class WithoutPyTorch(PackageTest):
    def test_a_script_finds_the_process_as_under_python(self):
        (self.folder / "site").mkdir()
        self.script("import builtins; builtins.customized = True", "site/sitecustomize.py")
        script = self.script("""
            import os, sys
            os.chdir("/")
            loaded = [each for each in ("argparse", "torch", "weir") if each in sys.modules]
            print(__file__, __name__, bool(__spec__), sys.argv, sys.path, sys.flags, loaded, customized)
            sys.exit(3)
        """)
        path = os.pathsep.join(
            [str(self.folder / "site"), os.environ.get("PYTHONPATH", "")]
        ).rstrip(":")
        for words in ([script.name, "--", "-m", "--budget"], ["-m", "script", "x", "--"]):
            with self.subTest(words):
                plain = self.start("-B", "-O", *words, PYTHONPATH=path)
                ours = self.start("-B", "-Om", "weir", *words, PYTHONPATH=path)
                self.assertEqual((ours.returncode, ours.stdout, ours.stderr), (3, plain.stdout, ""))

    def test_a_threads_stack_is_read_as_python_itself_sees_it(self):
        self.program("""
            import threading, traceback
            from weir._stacks import current_stack, read_stacks

            class Größe:
                def __init__(self):
                    ours, theirs = current_stack()[1:], traceback.extract_stack()
                    right.append(ours == [f"{e.filename}:{e.lineno} {e.name}" for e in reversed(theirs)])

            def größer():
                yield from map(lambda _: Größe(), range(3000))

            right = [read_stacks()]
            thread = threading.Thread(target=list, args=[größer()])
            thread.start()
            thread.join()
            assert right == [True] * 3001
        """)


@needs_the_stand_in
class OnCuda(PackageTest):
    def test_a_late_thread_starts_cuda_and_a_child_has_its_own_settings(self):
        script = self.script("""
            import os, subprocess, sys, threading, torch

            def work():
                threading.main_thread().join()
                torch.empty(1, device="cuda")
                print(torch.cuda.get_per_process_memory_fraction(), flush=True)
                if not sys.argv[1:]:
                    own = {"PYTORCH_ALLOC_CONF": "per_process_memory_fraction:0.5"}
                    subprocess.run([sys.executable, sys.argv[0], "child"], env=os.environ | own)

            threading.Thread(target=work).start()
        """)
        said = self.python("-m", "weir", script.name, **ON_THE_STAND_IN)
        self.assertEqual(said.split(), ["1.0", "0.5"])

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

    def report_of(self, text, *options):
        done = self.start("-m", "weir", *options, self.script(text), **ON_THE_STAND_IN)
        self.assertNotEqual(done.returncode, 0)
        self.assertLess(done.stderr.rindex("Traceback"), done.stderr.index("Peak:"), done.stderr)
        return done.stderr, [weir.explain(each) for each in sorted(self.folder.glob("weir-*.csv"))]

    def test_a_report_has_the_sites_and_categories_of_a_snapshot(self):
        _, (ours,) = self.report_of("""
            import torch, weir
            torch.cuda.memory._record_memory_history(stacks="python")
            model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(9)]).cuda()
            optimizer = torch.optim.Adam(model.parameters())
            try:
                for rows in (100, 100, 100, 100_000):
                    model(torch.empty(rows, 512, device="cuda")).sum().backward()
                    optimizer.step()
            finally:
                torch.cuda.memory._dump_snapshot("same.pickle")
        """)
        theirs = weir.explain(self.folder / "same.pickle")
        for key in ("peak_by_site", "peak_by_category", "iterations"):
            self.assertEqual(ours[key], theirs[key])
        self.assertRegex(ours["peak_by_site"][0]["site"], r"script.py:8 <module>$")
        self.assertGreater(ours["peak_by_category"]["activations"], 500 << 20)

    def test_a_leak_is_named_although_its_start_has_left_the_ring(self):
        _, (report,) = self.report_of("""
            import torch, weir
            with weir.label("weights"):
                model = torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(30)]).cuda()
            optimizer, kept = torch.optim.Adam(model.parameters()), []
            while True:
                result = model(torch.empty(1024, 256, device="cuda"))
                result.sum().backward()
                optimizer.step()
                optimizer.zero_grad()
                kept.append(result.detach())
                with open("steps", "w") as file:
                    file.write(str(len(kept)))
        """)
        self.assertGreater(report["dropped_events"], 0)
        self.assertIn("weights", [each["site"] for each in report["older_by_site"]])
        self.assertEqual(report["at_end"]["by_category"]["weights"], 30 * 257 * 256 * 4)
        (failure,) = report["ooms"]
        self.assertEqual(failure["cause"], "capacity")
        said = re.match(
            r"script.py:7 <module> keeps 1 MiB more .* step (\d+): keep", failure["advice"]
        )
        self.assertAlmostEqual(int(said[1]), int((self.folder / "steps").read_text()) + 1, delta=8)

    def test_memory_that_others_hold_and_a_budget_are_named(self):
        _, (report,) = self.report_of(
            """
            import ctypes, torch
            torch.empty(1, device="cuda")
            ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(700 << 20))
            kept = [torch.empty(20 << 20, dtype=torch.uint8, device="cuda") for _ in range(20)]
        """,
            "--budget=200MiB",
        )
        saves = {each["kind"]: each["saves_bytes"] >> 20 for each in report["ooms"][0]["remedies"]}
        self.assertEqual(saves, {"other_processes": 700, "budget": 84})

    def test_each_rank_that_fails_gets_a_report_however_it_was_started(self):
        text = """
            import multiprocessing, sys, traceback, torch

            def fail(rank=0):
                torch.empty(1 << 40, device="cuda")

            def start(method):
                child = multiprocessing.get_context(method).Process(target=fail)
                child.start()
                child.join()
                sys.exit(child.exitcode)

            def as_hydra_does():
                try:
                    fail()
                except Exception:
                    traceback.print_exc()
                    sys.exit(1)

            if __name__ == "__main__":
                %s
        """
        for way in (
            "torch.multiprocessing.spawn(fail)",
            "start('spawn')",
            "start('fork')",
            "as_hydra_does()",
        ):
            with self.subTest(way):
                said, (report,) = self.report_of(text % way)
                self.assertEqual(said.count("Peak:"), 1)
                self.assertRegex(report["ooms"][0]["site"], r"script.py:5 fail$")
            for each in self.folder.glob("weir-*"):
                each.unlink()

    def test_variables_from_before_the_import_hold_and_the_script_reaches_the_pool(self):
        script = self.script("""
            import importlib.util, os
            os.environ["OMP_NUM_THREADS"] = "1"
            assert importlib.util.find_spec("torch")
            import torch, weir
            os.environ.setdefault("PYTORCH_ALLOC_CONF", "per_process_memory_fraction:0.5")
            memory = weir.use_in_pytorch(budget="100 MiB")
            kept = torch.empty(1, device="cuda")
            fraction = torch.cuda.get_per_process_memory_fraction()
            print(torch.get_num_threads(), fraction, memory.stats()["live_bytes"])
        """)
        done = self.start("-m", "weir", script, **ON_THE_STAND_IN)
        self.assertEqual(done.stdout, "1 0.5 4\n", done.stderr)
        self.assertRegex(
            done.stderr, r"\Aweir: version \S+ is PyTorch's CUDA allocator, within .*\n\Z"
        )

    def test_every_rank_of_lightning_runs_on_weir(self):
        script = self.script("""
            import lightning, torch

            class Model(lightning.LightningModule):
                def __init__(self):
                    super().__init__()
                    self.layer = torch.nn.Linear(8, 8)

                def training_step(self, batch, index):
                    with open(f"rank{self.global_rank}", "w") as file:
                        file.write(torch.cuda.get_allocator_backend())
                    return self.layer(batch).sum()

                def configure_optimizers(self):
                    return torch.optim.SGD(self.parameters(), 0.1)

            ranks = lightning.pytorch.strategies.DDPStrategy(process_group_backend="gloo")
            trainer = lightning.Trainer(devices=[0, 2], strategy=ranks, max_steps=1, barebones=True)
            trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(4, 8)))
        """)
        self.python("-m", "weir", script, GLOO_SOCKET_IFNAME="lo", **ON_THE_STAND_IN)
        self.assertEqual([each.read_text() for each in self.folder.glob("rank?")], ["weir"] * 2)

    def test_so_does_what_accelerate_launches(self):
        script = self.script("import torch; print(torch.cuda.get_allocator_backend())")
        launch = ["-m", "accelerate.commands.launch", "--num_processes=1", script]
        self.assertEqual(self.python("-m", "weir", *launch, **ON_THE_STAND_IN), "weir\n")

    def test_the_variable_alone_does_the_same(self):
        if not Path(sysconfig.get_path("purelib"), "weir.pth").exists():
            self.skipTest("the package is not installed from a wheel")
        text = "import torch; torch.empty(100 << 20, dtype=torch.uint8, device='cuda')"
        done = self.start("-c", text, WEIR_PYTORCH="1", WEIR_BUDGET="64 MiB", **ON_THE_STAND_IN)
        self.assertIn("budget 64 MiB", done.stderr)

    def test_a_job_that_cannot_have_weir_fails_where_it_would_first_use_a_gpu(self):
        script = self.script("import torch; print('imported', flush=True); torch.cuda.init()")
        done = self.start("-m", "weir", script, WEIR_BUDGET="lots", **ON_THE_STAND_IN)
        self.assertEqual((done.returncode, done.stdout), (1, "imported\n"))
        self.assertIn("the budget must be a positive size", done.stderr)
