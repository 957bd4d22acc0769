"""The GPU kit, from a copy, as its users run it. WEIR_KIT and WEIR_STAND_IN name two folders."""

import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest

# A program of GoogleTest's whose tests do what their names say.
FAULTY_TESTS = """
    import os, sys, time
    names = ["passes", "fails", "crashes", "hangs", "skips", "comes_last"]
    if "--gtest_list_tests" in sys.argv:
        print("faulty.", *(f"  {name}  # GetParam() = 1" for name in names), sep="\\n")
        sys.exit()
    poisoned = False
    for test in sys.argv[-1].split("=")[1].split(":"):
        print("[ RUN      ]", test, flush=True)
        if test.endswith("crashes"):
            os.abort()
        if test.endswith("hangs"):
            time.sleep(100)
        poisoned |= test.endswith("fails")
        verdict = " FAILED " if poisoned else " SKIPPED" if "skips" in test else "      OK"
        print("the reason", f"[ {verdict} ] {test}, where GetParam() = 1", sep="\\n", flush=True)
"""


class Kit(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="weir kit é")
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)
        self.kit = shutil.copytree(os.environ["WEIR_KIT"], self.folder / "kit")

    def start(self, *options, driver=True):
        environment = {"PATH": f"{pathlib.Path(sys.executable).parent}:/usr/bin:/bin"}
        if driver:
            environment["LD_LIBRARY_PATH"] = os.environ["WEIR_STAND_IN"]
        else:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        words = [self.kit / "run", "out", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(words, cwd=self.folder, env=environment, text=True, **pipes)

    def report(self):
        return json.loads((self.folder / "out" / "report.json").read_text())

    def run_kit(self, status, *options, driver=True):
        """Gives the output, and the steps by name."""
        with self.start(*options, driver=driver) as running:
            output, _ = running.communicate(timeout=480)
        self.assertEqual(running.returncode, status, output)
        self.assertEqual((self.report()["finished"], self.report()["passed"]), (True, status == 0))
        return output, {step["name"]: step for step in self.report()["steps"]}

    def unpack(self):
        subprocess.run([self.kit / "run", "--help"], check=True, stdout=subprocess.DEVNULL)

    def replace(self, program, text):
        self.unpack()
        (self.kit / "bin" / program).write_text("#!/usr/bin/env python3\n" + textwrap.dedent(text))

    def test_it_is_small_and_needs_only_the_system_libraries(self):
        self.assertLessEqual(sum(each.stat().st_size for each in self.kit.rglob("*")), 25 << 20)
        self.unpack()
        programs = [*self.kit.glob("bin/*"), *self.kit.glob("python/weir/*.so")]
        headers = subprocess.check_output(["objdump", "-p", *programs, *self.kit.glob("lib/*")])
        rows = [line.split() for line in headers.decode().splitlines()]
        needed = {row[1] for row in rows if row[:1] == ["NEEDED"]}
        outside = {name.split(".")[0] for name in needed - set(os.listdir(self.kit / "lib"))}
        system = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++"}
        self.assertLessEqual({name for name in outside if not name.startswith("ld-")}, system)

    def test_everything_runs_on_the_stand_in_or_says_why_not(self):
        output, steps = self.run_kit(0)
        self.assertIn("passed on the stand-in", output)
        parts = [step["part"] for step in steps.values()]
        self.assertEqual(list(dict.fromkeys(parts)), ["tests", "benchmarks", "frameworks"])
        for name in ["cuda_tests", "poseidon_tests", "replay", "allocators", "package"]:
            self.assertEqual(steps[name]["status"], "passed", name)
        self.assertGreater(len(steps["cuda_tests"]["tests"]), 150)
        self.assertIn("growth from empty", str(steps["allocators"]["rows"]))
        for step in steps.values():
            self.assertTrue(step["status"] == "passed" or step["detail"], step)

    def test_without_a_gpu_it_says_so_and_fails(self):
        output, steps = self.run_kit(1, driver=False)
        self.assertIn("there is no NVIDIA GPU", output)
        self.assertIn("there is no NVIDIA GPU", self.report()["error"])
        self.assertEqual({step["status"] for step in steps.values()}, {"not run"})

    def test_the_other_tests_run_after_a_failure_a_crash_and_a_hang(self):
        self.replace("weir_device_tests", FAULTY_TESTS)
        _, steps = self.run_kit(1, "--only=cuda_tests", "--only=package", "--patience=2")
        tests = steps["cuda_tests"]["tests"]
        self.assertEqual(
            [test["status"] for test in tests],
            ["passed", "failed", "failed", "timed out", "skipped", "passed"],
        )
        self.assertEqual(tests[1]["detail"], "the reason")
        self.assertIn("Aborted", tests[2]["detail"])
        self.assertEqual([step["status"] for step in steps.values()], ["failed", "passed"])

    def test_a_benchmark_that_hangs_keeps_its_rows_and_leaves_time_for_the_rest(self):
        self.replace(
            "weir_bench_cuda",
            """
            import time
            print('{"what": "a row"}', flush=True)
            while True:
                print("still here", flush=True)
                time.sleep(0.1)
            """,
        )
        _, steps = self.run_kit(1, "--only=benchmarks", "--only=package", "--seconds=8")
        self.assertEqual(steps["allocators"]["status"], "timed out")
        self.assertEqual(steps["allocators"]["rows"], [{"what": "a row"}])
        self.assertEqual(steps["package"]["status"], "passed")

    def test_a_run_that_is_stopped_leaves_its_report_so_far(self):
        self.replace("weir_device_tests", FAULTY_TESTS)
        with self.start("--only=tests") as running:
            log = self.folder / "out" / "log.txt"
            while not log.exists() or "] faulty.hangs" not in log.read_text():
                self.assertIsNone(running.poll())
                time.sleep(0.05)
            running.terminate()
        report = self.report()
        self.assertEqual((report["finished"], report["passed"]), (False, False))
        self.assertEqual(report["steps"][0]["tests"][1]["status"], "failed")
