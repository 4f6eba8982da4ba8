"""How NVIDIA Warp kernels are declared and launched. One source serves the CPU and CUDA, and none needs torch."""

import atexit
import logging
import math
import os
import shutil
import tempfile
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import platformdirs
import warp as wp
from numpy.typing import NDArray

log = logging.getLogger(__name__)


def _start_quietly() -> None:
    """Warp prints a banner, and its native library tells standard error that a machine has no NVIDIA driver."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            wp.init()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def _ensure_a_cache() -> None:
    """A farm's machine often has no home to write in. Kernels are then compiled anew in each run."""
    folder = Path(os.environ.get("WARP_CACHE_PATH") or platformdirs.user_cache_dir())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        wp.config.kernel_cache_dir = tempfile.mkdtemp(prefix="meshreel-kernels-")
        atexit.register(shutil.rmtree, wp.config.kernel_cache_dir, ignore_errors=True)


_ensure_a_cache()
_start_quietly()

CPU = "cpu"
HUGE = 4 << 20  # bytes
Size: TypeAlias = tuple[int, int]  # width, height
Array: TypeAlias = wp.array
Image: TypeAlias = wp.array2d[wp.vec4]  # [H, W]: RGB, and a fourth channel that each use names
Mask: TypeAlias = wp.array2d[float]  # [H, W]

kernel = partial(wp.kernel, enable_backward=False)

_loading = threading.Lock()
_loaded: set[tuple[Any, str]] = set()


def kernel_device(name: str) -> str:
    """Where kernels run beside the torch device of this name."""
    if not name.startswith("cuda"):
        return CPU
    return _usable("cuda:0" if name == "cuda" else name)


def fastest_device(name: str | None) -> str:
    """For work without a model, where the user may name none."""
    return kernel_device(name or ("cuda" if wp.is_cuda_available() else CPU))


@cache
def _usable(name: str) -> str:
    """Warp asks more of a driver and a card than torch does, and only running a kernel tells."""
    try:
        device = wp.get_device(name)
        wp.synchronize_device(device)  # which also makes its context and its streams
        # torch works on the default stream. Sharing it orders the two libraries' work without a wait.
        wp.set_stream(device.null_stream, device, sync=True)
        launch(_nothing, 1, device)
        wp.synchronize_device(device)
    except Exception as error:  # a failed compilation raises plain Exception
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        log.warning("Warp cannot use this GPU, so the CPU does the geometry: %.200s. A newer driver may help.", cause)
        return CPU
    return name


@kernel
def _nothing() -> None:
    pass


def launch(function: Any, shape: int | tuple[int, ...], device: Any, *arguments: Any) -> None:
    """On the CPU a launch runs in the calling thread, without the GIL."""
    key = function, str(device)
    if key in _loaded:
        wp.launch(function, shape, arguments, device=device)
        return
    with _loading:  # compiling is not thread-safe
        wp.launch(function, shape, arguments, device=device)
    if np.prod(shape):  # an empty launch loads nothing
        _loaded.add(key)


def empty(shape: int | tuple[int, ...], dtype: Any, device: Any) -> Array:
    """On the CPU, NumPy asks for huge pages, which a large buffer's first use finds several times as fast."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * wp.types.type_size_in_bytes(dtype)
    if size < HUGE or str(device) != CPU:
        return wp.empty(shape, dtype, device=device)
    memory = np.empty(size, np.uint8)
    return wp.array(ptr=memory.ctypes.data, dtype=dtype, shape=shape, device=CPU, deleter=lambda *_: memory)


def full(shape: tuple[int, ...], value: int, dtype: Any, device: Any) -> Array:
    """For scalars."""
    if str(device) == CPU:
        return upload(np.full(shape, value, wp.dtype_to_numpy(dtype)), dtype, CPU)
    return wp.full(shape, value, dtype, device=device)


def upload(values: NDArray[Any], dtype: Any, device: Any) -> Array:
    """On the CPU it shares the memory, so `values` has the scalar type of `dtype`."""
    return wp.array(np.ascontiguousarray(values), dtype, device=device, copy=str(device) != CPU)


def struct(kind: Any, **fields: Any) -> Any:
    instance = kind()
    for name, value in fields.items():
        setattr(instance, name, value)
    return instance


@wp.func
def rgb(value: wp.vec4) -> wp.vec3:
    return wp.vec3(value[0], value[1], value[2])


@wp.func
def ramp(value: float, low: float, high: float) -> float:
    """0 at `low` and 1 at `high`, either of which may be the larger."""
    return wp.clamp((value - low) / (high - low), 0.0, 1.0)


@wp.func
def rgba(colour: wp.vec3, fourth: float) -> wp.vec4:
    return wp.vec4(colour[0], colour[1], colour[2], fourth)
