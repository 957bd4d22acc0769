"""The end of a process that multiprocessing has forked."""

import contextlib
import threading
from collections.abc import Callable


def at_the_end_of_a_child(work: Callable[[], object]) -> None:
    """Such a child calls no exit handler, but those of threading always."""
    # It is too late for that in a thread that outlives the main one.
    with contextlib.suppress(RuntimeError):
        threading._register_atexit(work)  # type: ignore[attr-defined]
