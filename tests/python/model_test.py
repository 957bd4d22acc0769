"""The model of PyTorch's allocator, beside the real one over the stand-in driver."""

import importlib.metadata
import pathlib

from support import ON_THE_STAND_IN, PackageTest, needs_the_stand_in

import weir

PROGRAMS = pathlib.Path(__file__).with_name("random_programs.py")
SETTINGS = [
    "",
    "expandable_segments:True",
    "max_split_size_mb:32,max_non_split_rounding_mb:24",
    "roundup_power2_divisions:[4:2,16:8,>:4]",
    "garbage_collection_threshold:0.6,per_process_memory_fraction:0.9",
]
SEEDS = range(6)
# The programs in which the model is known to depart from a later version's addresses.
KNOWN_MISSES = {"2.12": 1, "2.13": 5}.get(importlib.metadata.version("torch")[:4], 0)
# PyTorch goes by the card's whole size in places, which a snapshot shows only if no context uses it.
CARD = {"WEIR_STANDIN_MIB": "1024", "WEIR_STANDIN_FREE_CONTEXTS": "1", **ON_THE_STAND_IN}
# Else 2.13 asks NVML about fabrics, which the stand-in lacks.
CARD["TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC"] = "0"


@needs_the_stand_in
class Model(PackageTest):
    def test_random_programs_get_the_same_addresses_and_failures(self):
        misses = []
        for settings in SETTINGS:
            self.python(PROGRAMS, *map(str, SEEDS), PYTORCH_CUDA_ALLOC_CONF=settings, **CARD)
            failures = 0
            for seed in SEEDS:
                report = weir.explain(self.folder / f"{seed}.pickle")
                model = report["model"]
                failures += len(report["ooms"])
                if model["addresses_reproduced"] != model["allocations"]:
                    misses.append((settings, seed))
                    continue
                with self.subTest(settings=settings, seed=seed):
                    self.assertEqual(model["failures_reproduced"], len(report["ooms"]))
                    held = report["recorded_peak_reserved_bytes"]
                    self.assertEqual(model["peak_held_bytes"], held)
            self.assertGreater(failures, 0)
        self.assertLessEqual(len(misses), KNOWN_MISSES, misses)
