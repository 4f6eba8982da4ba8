"""Tries work again after it has run out of memory."""

import gc
from collections.abc import Callable

import torch

from meshreel.memory import as_out_of_memory, plain_memory_errors

# Frees memory or lowers the need for it, and says whether it could. It is told whether the host's ran out, not a GPU's.
Relieve = Callable[[bool], bool]


def retry[Result](work: Callable[[], Result], *remedies: Relieve) -> Result:
    """After each failure, the first remedy that still helps is used. When none does, this raises `OutOfMemory`."""
    while True:
        try:
            return work()
        except Exception as error:
            if (shortage := as_out_of_memory(error)) is None:
                raise
        # Only out here is the error gone, whose traceback holds the failed work's tensors.
        release_memory()
        with plain_memory_errors():
            if not any(remedy(shortage.on_host) for remedy in remedies):
                raise shortage
        _empty_caches()


def release_memory() -> None:
    gc.collect()
    _empty_caches()


def _empty_caches() -> None:
    """cuDNN, cuBLAS and other programs cannot use what torch keeps in reserve."""
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
