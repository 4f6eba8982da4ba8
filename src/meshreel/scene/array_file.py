"""Arrays that wait on disk, so that a long shot takes no more memory than a short one."""

import os
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ArrayFile:
    """A temporary file that lasts as long as this does. A pickle holds its arrays."""

    def __init__(self, arrays: Iterable[tuple[Hashable, NDArray[Any]]] = ()) -> None:
        self._file = tempfile.TemporaryFile(prefix="meshreel-")  # noqa: SIM115
        self._offsets: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        for key, array in arrays:
            self[key] = array

    def __setitem__(self, key: Hashable, array: NDArray[Any]) -> None:
        with self._lock:
            self._offsets[key] = self._file.seek(0, os.SEEK_END)
            np.save(self._file, array, allow_pickle=False)

    def __getitem__(self, key: Hashable) -> NDArray[Any]:
        with self._lock:
            self._file.seek(self._offsets[key])
            array: NDArray[Any] = np.load(self._file)
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayFile, (), None, None, ((key, self[key]) for key in self._offsets)
