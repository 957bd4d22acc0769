"""The flags and JSON keys that release 0.3 added, and a recording with stacks and a graph."""

import json
import os
import pathlib
import subprocess
import unittest

RECORDING = pathlib.Path(__file__).with_name("recording.csv")
SNAPSHOT = pathlib.Path(__file__).parents[3] / "samples" / "out_of_memory.pickle.gz"


class Command(unittest.TestCase):
    def explain(self, *words, given=None):
        command = [os.environ["WEIR"], "explain", *words, "--json"]
        return json.loads(subprocess.check_output(command, input=given))

    def test_a_stored_recording_opens_whole(self):
        found = self.explain(RECORDING)
        self.assertEqual(found["peak_by_site"][0]["site"], "/app/train.py:5 make")
        self.assertEqual(found["ooms"][0]["requested_bytes"], 48 << 20)
        self.assertEqual(found["ooms"][0]["cause"], "private_pool")

    def test_remedies(self):
        found = self.explain(SNAPSHOT, "--card", "4GiB")
        self.assertLessEqual({"bytes", "fits", "full_in_step", "remedies"}, set(found["card"]))
        first = found["ooms"][0]["remedies"][0]
        self.assertLessEqual({"kind", "saves_bytes", "text", "finishes"}, set(first))

    def test_a_log(self):
        error = b"RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity; 6.50 GiB already allocated; 1.00 GiB free; 6.60 GiB reserved in total by PyTorch)"
        self.assertEqual(self.explain("-", given=error)["ooms"][0]["cause"], "capacity")
