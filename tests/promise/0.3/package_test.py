"""What release 0.3 added to the Python package. It needs PyTorch."""

import inspect
import subprocess
import sys
import unittest

import torch

import weir


class Package(unittest.TestCase):
    def test_one_label_sleeps(self):
        memory = weir.use_in_pytorch("cpu")
        self.assertIs(memory, weir.use_in_pytorch("cpu"))
        with weir.label("cache"):
            cache = torch.ones(1 << 20)
        memory.sleep(only="cache")
        self.assertEqual(torch.ones(10).sum(), 10)
        memory.wake()
        self.assertEqual(cache.sum(), 1 << 20)

    def test_the_options_of_spilling(self):
        self.assertEqual(weir.Spill(reserve=0.1, host_limit="64 GiB").reserve, 0.1)
        for call in (weir.use_in_pytorch, weir.use_in_cupy):
            self.assertIn("spill", inspect.signature(call).parameters)

    def test_the_runners_flags(self):
        usage = subprocess.check_output([sys.executable, "-m", "weir", "--help"], text=True)
        spilling = "--spill", "--reserve", "--host-limit"
        dry = "--card", "--capability", "--gpus", "--ranks", "--seconds", "--no-values", "--json"
        for flag in (*spilling, "--dry-run", *dry):
            self.assertIn(flag, usage)
