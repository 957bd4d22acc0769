import os

version: str

class Allocator:
    """The pools behind one framework. `index` is the number of a GPU."""

    @property
    def budget(self) -> int | None:
        """The most bytes that each pool may hold."""

    def stats(self, *, index: int = 0) -> dict[str, int]:
        """live_bytes and held_bytes, each with its peak_; driver_allocations and driver_frees,
        the times that the pool grew and shrank; and memory_calls, the driver's calls for that."""

    def trim(self, *, index: int = 0) -> None:
        """Gives back what is free and no longer in use by any stream."""

    def start_recording(
        self, file: str | os.PathLike[str], *, last_events: int = 0, index: int = 0
    ) -> None:
        """Writes every event, or keeps the last so many and writes them when memory runs out."""

    def write_recording(self, *, index: int = 0) -> None:
        """Brings the file up to date."""

    def stop_recording(self, *, index: int = 0) -> None:
        """Brings the file up to date, and ends the recording."""

class Block:
    @property
    def address(self) -> int: ...

def for_pytorch_cuda(budget: int | None) -> Allocator: ...
def for_pytorch_cpu(budget: int | None) -> Allocator: ...
def for_cupy(budget: int | None) -> Allocator: ...
def allocate(pools: Allocator, size: int, gpu: int, stream: int, kept: object, /) -> Block: ...
def push_label(text: str, /) -> None: ...
def pop_label() -> None: ...
