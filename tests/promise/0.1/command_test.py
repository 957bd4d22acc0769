"""The command's flags, exit statuses and JSON keys, and the files that it reads again."""

import json
import os
import pathlib
import subprocess
import tempfile
import unittest

RECORDING = pathlib.Path(__file__).with_name("recording.csv")
STATE = """event seconds traced_bytes older_bytes held_bytes rounding_bytes split_bytes cached_bytes
    other_stream_bytes pending_bytes"""
VARIANTS = "driver anonymous prepared kept never_idle"


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)

    def weir(self, words, *more, status=0, **environment):
        done = subprocess.run(
            [os.environ["WEIR"], *words.split(), *more, "--json"],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout) if status == 0 else None

    def assert_keys(self, found, keys):
        self.assertLessEqual(set(keys.split()), set(found))

    def test_devices(self):
        found = self.weir("devices", OCL_ICD_VENDORS="/nonexistent")
        self.assert_keys(found["devices"][0], "name description memory_bytes")
        self.assert_keys(found["unavailable"][0], "name reason")

    def test_replay(self):
        flags = "--device sim --budget 2MiB --spill --verify --placements p.csv --recorded-device 0"
        found = self.weir(f"replay {flags}", RECORDING)
        self.assert_keys(
            found,
            """format recorded_device cut_short allocations frees unmatched_frees streams oom_count
            peak_live_bytes recorded_peak_reserved_bytes starts_empty device budget_bytes spill
            verified peak_held_bytes driver_allocations driver_frees fences spilled_bytes
            ns_per_operation first_pass_ns_per_operation""",
        )
        self.assertEqual((found["format"], found["oom_count"]), ("rmm_csv", 1))
        # Under a budget, the recording's older block comes before this one.
        self.assertRegex((self.folder / "p.csv").read_text().split()[1], r"^alloc,0,\d+,1000$")
        self.weir("replay --device sim --placements p.csv", RECORDING)
        rows = (self.folder / "p.csv").read_text().split()
        self.assertEqual(rows[:2], ["action,segment,offset,size", "alloc,0,0,1000"])
        self.weir("replay --budget 512", RECORDING, status=1)
        self.weir("replay missing.csv", status=2)

    def test_explain_reads_a_stored_recording_whole(self):
        found = self.weir("explain --html page.html --recorded-device 0", RECORDING)
        self.assert_keys(
            found,
            """iterations growing_sites recorded_peak_reserved_bytes smallest_budget_bytes
            smallest_budget_precision_bytes format recorded_device events streams cut_short
            other_devices cannot_tell older_bytes peak_live_bytes""",
        )
        self.assert_keys(found["at_peak"], STATE)
        self.assert_keys(found["ooms"][0], f"{STATE} advice free_bytes")
        for got, stored in [
            (found, {"hardware": "a,device", "dropped_events": 5, "peak_with_older_bytes": 5096}),
            (found["peak_by_site"][0], {"site": "step/=sum", "bytes": 1000, "blocks": 1}),
            (found["older_by_site"][0], {"site": "weights", "bytes": 4096}),
            (found["at_peak"], {"held_bytes": 12288, "rounding_bytes": 24}),
            (found["at_end"], {"held_bytes": 8192, "seconds": 3}),
            (found["ooms"][0], {"requested_bytes": 9000, "cause": "capacity", "site": "step"}),
            (found["ooms"][0], {"largest_free_bytes": 3072, "available_bytes": 4096}),
        ]:
            self.assertEqual({key: got[key] for key in stored}, stored)
        self.assertTrue((self.folder / "page.html").exists())

    def test_idle(self):
        found = self.weir("idle --device cpu --size 1MiB --pause 0 --lead 0 --rounds 1")
        self.assert_keys(
            found,
            """prepare_ms device size_bytes pause_seconds lead_seconds rounds forced_eviction
            checksum note""",
        )
        self.assert_keys(found["first_frame_ms"], VARIANTS)
        self.assert_keys(found["variants"], VARIANTS)
        self.assert_keys(
            found["variants"]["kept"],
            """least_ms most_ms busy_frame_ms resident_bytes_after_pause
            resident_bytes_before_frame checksum refusal""",
        )

    def test_tree_goes_on_from_a_stored_journal(self):
        ones, cache = b"\1" * 2048, self.folder / "cache"
        cache.mkdir()
        for layer in (1, 2):
            (cache / f"sc-02-data-layer-{layer}.dat").write_bytes(ones)
        # The data was zeros, and the run was cut when it had encoded half of them.
        (cache / "weir-encoding-v1.journal").write_bytes(bytes.fromhex("4bf8b71016551d21"))
        (self.folder / "sealed").write_bytes(ones[:1024] + bytes(1024))
        (self.folder / "data").write_bytes(bytes(2048))
        found = self.weir("tree cache --sector-size 2KiB --replica sealed --device cpu")
        self.assertEqual((self.folder / "sealed").read_bytes(), ones)
        self.assert_keys(
            found,
            """comm_c comm_r_last comm_r hashes seconds devices batch_columns peak_held_bytes
            driver_allocations""",
        )
        self.assert_keys(found["stage_seconds"], "reading waiting_for_the_device checking writing")
        flags = "--sector-size 2KiB --replica anew --data data --layers 2 --budget 8MiB"
        anew = self.weir(f"tree cache {flags} --device cpu")
        places = {"EXTSEAL_PC2_CACHE": "cache", "EXTSEAL_PC2_SEALED": "sealed"}
        again = self.weir("tree --lotus --device cpu", **places, EXTSEAL_PC2_SECTOR_SIZE="2048")
        self.assertEqual({anew["comm_r"], again["comm_r"]}, {found["comm_r"]})
