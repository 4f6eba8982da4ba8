"""Tells running out of memory from other failures, and puts it in plain words. It needs no torch."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from meshreel.errors import MeshreelError

# Only CUDA's allocator has an error class of its own, so the others go by their words, here in lower case.
_HOST_SIGNS = (
    "defaultcpuallocator",
    "bad_alloc",
    "bad allocation",
    "cannot allocate memory",
    "paging file is too small",
    "host_allocation_failed",
    "bytes on device 'cpu'",  # Warp
)
_GPU_SIGNS = (
    "out of memory",
    "invalid buffer size",  # MPS
    "status_alloc_failed",  # cuBLAS and cuDNN
    "allocation_failed",
    "bytes on device 'cuda",  # Warp
    "when calling `cublascreate",
    "unable to find a valid cudnn algorithm",  # none whose workspace fits
    "unable to find an engine to execute",
)


class OutOfMemory(MeshreelError):
    """All that could be made smaller has been, and it was not enough."""

    def __init__(self, on_host: bool) -> None:
        super().__init__(on_host)
        self.on_host = on_host

    def __str__(self) -> str:
        if self.on_host:
            return "This machine has not enough memory.\nClose other programs, or use a smaller --size or model."
        return (
            "The GPU has not enough memory.\n"
            "Close other programs that use it, use a smaller --size or model, or give --device cpu."
        )


def as_out_of_memory(error: BaseException) -> OutOfMemory | None:
    """A new error, which holds none of the failed work's frames. None if memory is not the cause."""
    if isinstance(error, OutOfMemory):
        return OutOfMemory(error.on_host)
    text = str(error).lower() if isinstance(error, RuntimeError | OSError) else ""
    if isinstance(error, MemoryError) or any(sign in text for sign in _HOST_SIGNS):
        return OutOfMemory(on_host=True)
    if isinstance(error, RuntimeError) and any(sign in text for sign in _GPU_SIGNS):
        return OutOfMemory(on_host=False)
    return None


@contextmanager
def plain_memory_errors() -> Iterator[None]:
    """Any library's way of running out of memory becomes `OutOfMemory`. Also serves as a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if (shortage := as_out_of_memory(error)) is None:
            raise
        traceback.clear_frames(error.__traceback__)
        raise shortage from error
