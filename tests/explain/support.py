"""Runs the weir command, and makes snapshots as PyTorch writes them."""

import json
import os
import pathlib
import pickle
import subprocess
import tempfile
import unittest

MIB = 1 << 20
BASE = 0x7F00_0000_0000


def frames(*places):
    return [{"filename": file, "line": 7, "name": name} for file, name in places]


def entry(action, offset=0, size=0, stream=0, **more):
    return {"action": action, "addr": BASE + offset, "size": size, "stream": stream, **more}


def segment(offset, size, blocks=(), stream=0, device=0, **more):
    """`blocks` are the live ones, as (offset, size)."""
    listed = [
        {"address": BASE + at, "size": n, "requested_size": n, "state": "active_allocated"}
        for at, n in blocks
    ]
    place = {"device": device, "address": BASE + offset, "total_size": size, "stream": stream}
    return {**place, "blocks": listed, **more}


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)

    def file(self, contents, name="trace"):
        path = self.folder / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def snapshot(self, segments, *devices, **more):
        return self.file(pickle.dumps({"segments": segments, "device_traces": devices, **more}))

    def start(self, *arguments, given=b""):
        words = [os.environ["WEIR"], *arguments]
        return subprocess.run(words, input=given, capture_output=True, check=False)

    def weir(self, *arguments, status=0):
        done = self.start(*arguments)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout.decode() if status == 0 else done.stderr.decode()

    def explain(self, *arguments):
        return json.loads(self.weir("explain", "--json", *arguments))
