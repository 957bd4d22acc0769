"""What the kit does, in order. Add a check by adding a step."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from running import Turn, run_program, run_tests

KIT = Path(__file__).resolve().parents[1]
PARTS = ("tests", "benchmarks", "frameworks")

Need = Literal["hardware", "opencl", "pytorch", "cupy"]


@dataclass
class Step:
    part: str
    name: str
    # Its share of the time, beside those of the steps that are still to come.
    share: float
    words: list[str]
    run: Callable[[Turn], None] = run_program
    need: Need | None = None

    @property
    def is_python(self) -> bool:
        return self.words[0] == sys.executable


def native(name: str, *arguments: str) -> list[str]:
    return [str(KIT / "bin" / name), *arguments]


def python(script: str, *arguments: str) -> list[str]:
    return [sys.executable, "-B", "-u", str(KIT / script), *arguments]


def environment_for(is_python: bool, inherited: Mapping[str, str]) -> dict[str, str]:
    """Python does not get the kit's libraries, which would hide those of its own packages."""
    name, folder = ("PYTHONPATH", "python") if is_python else ("LD_LIBRARY_PATH", "lib")
    return {name: ":".join(filter(None, [str(KIT / folder), inherited.get(name)]))}


def all_steps(traces: Path) -> list[Step]:
    def tests(name: str, share: float, program: str, chosen: str, need: Need | None = None) -> Step:
        words = native(program, f"--gtest_filter={chosen}")
        return Step("tests", name, share, words, run_tests, need)

    def benchmark(name: str, share: float, section: str, need: Need | None = None) -> Step:
        words = native("weir_bench_cuda", str(traces), section)
        return Step("benchmarks", name, share, words, need=need)

    def framework(name: str, share: float, need: Need, script: str, *arguments: str) -> Step:
        return Step("frameworks", name, share, python(script, *arguments), need=need)

    sample = str(KIT / "samples" / "transformer.json.gz")
    on_cuda = "*/cuda*:cuda_abi.*:cuda_backend.*"
    return [
        tests("cuda_tests", 13, "weir_device_tests", on_cuda),
        tests("poseidon_tests", 4, "weir_poseidon_tests", "*/cuda"),
        Step("tests", "replay", 1, native("weir", "replay", sample, "--device=cuda", "--verify")),
        tests("opencl_tests", 4, "weir_device_tests", "*/opencl", "opencl"),
        tests("opencl_poseidon_tests", 2, "weir_poseidon_tests", "*/opencl", "opencl"),
        benchmark("allocators", 7, "cuda"),
        benchmark("pointers", 1, "pointers_cuda"),
        benchmark("serving", 2, "serving_cuda"),
        benchmark("scans", 4, "scan_cuda", "hardware"),
        benchmark("poseidon", 5, "poseidon_cuda", "hardware"),
        benchmark("poseidon_shapes", 3, "shapes_cuda", "hardware"),
        benchmark("opencl_poseidon_shapes", 3, "shapes_opencl", "opencl"),
        Step("frameworks", "package", 1, python("kit/frameworks.py", "package")),
        framework("pytorch_streams", 2, "pytorch", "kit/frameworks.py", "pytorch"),
        framework("cupy_streams", 2, "cupy", "kit/frameworks.py", "cupy"),
        framework("cupy_example", 1, "cupy", "examples/adapters/with_cupy.py"),
        framework("growth", 2, "pytorch", "bench/gpu_footprint.py", "growth", "ragged_steps"),
        framework("llama", 6, "pytorch", "bench/gpu_llama.py"),
        framework("training", 4, "pytorch", "bench/pytorch.py", "--device=cuda", "--rounds=2"),
    ]
