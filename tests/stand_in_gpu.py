"""A GPU for machines without one. Its tensors compute on the CPU, but say that they are on `cuda:0` or `mps:0`.

It keeps a real device's rules: no mixing with the host's tensors, no NumPy, no float64 on MPS, and a limit to its
memory. It cannot show a kernel's own rounding, speed or workspace. Warp's kernels run on the CPU beside it, and their
arrays do not count towards its memory.

A tensor is on the stand-in when its storage is, so views and modules' parameters need no care. All else is one torch
function mode, and nothing is registered with torch: leaving the `with` leaves no trace.
"""

import math
import weakref
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import torch
import torch.nn.functional as F
import warp as wp
from torch import Tensor
from torch.overrides import TorchFunctionMode

from meshreel.diffusion import devices
from meshreel.geometry import kernels
from tests.conftest import TINY

CPU = torch.device("cpu")
# Each call costs some Python here, so the model for the stand-in has few layers.
SHALLOW = replace(TINY, channels=(8, 16), depths=(1, 0), texts=((12, 1, 2),))
FULL = {
    "cuda": lambda: torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB."),
    "mps": lambda: RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB, max allowed: 9.07 GB)."),
}
INDEXING = (Tensor.__getitem__, Tensor.__setitem__)
# These take tensors from two devices on real ones too.
CROSSING = (Tensor.copy_, torch._has_compatible_shallow_copy_type, Tensor.expand_as, Tensor.view_as)


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class StandInGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.capacity = math.inf  # bytes
        self.used = 0
        self.peak = 0
        self.refusals = 0
        self.attention = []  # each call's type and number of scores
        self._storages = {}

    def holds(self, tensor):
        return id(tensor.untyped_storage()) in self._storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func.__name__ in ("__get__", "__set__"):
            return self._attribute(func, args)
        if func in (Tensor.to, Tensor.cpu):
            return self._move(args[0], *([CPU] if func is Tensor.cpu else args[1:]), **kwargs)
        tensors = tensors_in((*args, *kwargs.values()))
        here = [self.holds(tensor) for tensor in tensors]
        if (named := kwargs.get("device")) is not None:
            return self._create(func, args, kwargs, torch.device(named))
        if not any(here) or func in CROSSING:
            return func(*args, **kwargs)
        if func in (Tensor.numpy, Tensor.__array__):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if not all(here):
            self._check_mix(func, args, tensors)
        if self.device.type == "mps" and (func is F.embedding_bag or kwargs.get("antialias")):
            raise NotImplementedError(f"torch 2.6 has no kernel on MPS for this {func.__name__}")
        if func is F.scaled_dot_product_attention:
            query, key = args[:2] or (kwargs["query"], kwargs["key"])
            self.attention.append((query.dtype, query.shape[:-1].numel() * key.shape[-2]))
        return self._adopt(func(*args, **kwargs))

    def _attribute(self, func, args):
        name = getattr(func.__self__, "__name__", "")
        if name in ("device", "is_cpu", "is_cuda", "is_mps") and self.holds(args[0]):
            return self.device if name == "device" else name == f"is_{self.device.type}"
        return func(*args)

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (self.device if self.holds(args[0]) else args[0].device, args[0].dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        leaves = self.holds(tensor)
        arrives = leaves if device is None else device.type == self.device.type
        moved = tensor.to(
            CPU if arrives else device,
            dtype,
            copy=copy or arrives != leaves,
            memory_format=layout or torch.preserve_format,
        )
        return self._adopt(moved) if arrives else moved

    def _create(self, func, args, kwargs, device):
        arrives = device.type == self.device.type
        made = func(*args, **kwargs | {"device": CPU if arrives else device})
        if func in (torch.as_tensor, torch.asarray) and arrives != self.holds(made):
            made = made.clone()
        return self._adopt(made) if arrives else made

    def _check_mix(self, func, args, tensors):
        """A host tensor may be a single number, an index, or a value that is copied into a slice."""
        strays = [tensor for tensor in tensors if not self.holds(tensor) and tensor.ndim]
        if func in INDEXING:
            indices = tensors_in(args[1])
            if not indices:
                return
            if self.holds(args[0]):
                strays = [tensor for tensor in strays if not any(tensor is index for index in indices)]
        if strays:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {func.__name__}")

    def _adopt(self, result):
        for tensor in tensors_in(result):
            if self.holds(tensor):
                continue
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
            storage = tensor.untyped_storage()
            if self.used + storage.nbytes() > self.capacity:
                self.refusals += 1
                raise FULL[self.device.type]()
            self._storages[id(storage)] = storage.nbytes()
            weakref.finalize(storage, self._free, id(storage))
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
        return result

    def _free(self, key):
        self.used -= self._storages.pop(key)


@contextmanager
def warp_without_cuda():
    def forget_devices():
        for value in vars(kernels).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()

    forget_devices()
    try:
        with mock.patch.object(wp, "is_cuda_available", return_value=False):
            yield
    finally:
        forget_devices()


@contextmanager
def stand_in_gpu(kind):
    """Within this, the machine has one GPU of `kind`. It claims to have plenty of memory, whatever its capacity."""
    with (
        mock.patch.object(devices, "present_devices", return_value=["cpu", kind]),
        mock.patch.multiple(
            torch.cuda,
            mem_get_info=lambda device: (2**34, 2**34),
            memory_reserved=lambda device: 0,
            memory_allocated=lambda device: 0,
        ),
        warp_without_cuda(),
        StandInGpu(kind) as gpu,
    ):
        with mock.patch.object(kernels, "log"):  # that kernels run on the CPU is no news here
            for name in (kind, str(gpu.device)):
                kernels.kernel_device(name)
        yield gpu
