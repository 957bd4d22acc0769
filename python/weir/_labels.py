"""Names for what a thread allocates."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from weir._native import call

# Each hears the whole label whenever a thread's changes.
listeners: list[Callable[[bytes], object]] = []
_this_thread = threading.local()


def _change(text: str | None) -> None:
    open_labels: list[bytes] = vars(_this_thread).setdefault("labels", [])
    if text is not None:
        call("label_push", text.encode())
        open_labels.append(text.encode())
    elif open_labels:
        call("label_pop")
        open_labels.pop()
    for each in listeners:
        each(b"/".join(open_labels))


def _outside_graphs() -> Callable[[str | None], None]:
    """torch.compile cannot follow a call into the library, and is told not to try."""
    if "torch._dynamo" not in sys.modules:
        return _change
    untraced: Callable[[str | None], None] = sys.modules["torch"].compiler.disable(_change)
    return untraced


@contextlib.contextmanager
def label(text: str) -> Iterator[None]:
    """Names what this thread allocates inside the `with` block, for recordings and for `sleep`.
    Labels nest. On a GPU, PyTorch's backward pass of that work gets the name too."""
    change = _outside_graphs()
    change(text)
    try:
        yield
    finally:
        change(None)
