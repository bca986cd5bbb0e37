"""The GPUs that PyTorch computes on, as the core uses them."""

from functools import cache

import torch
from torch import Tensor

from mqgnn import _core, ranks
from mqgnn.errors import Error, InputError


def _index_of(device: torch.device) -> int | None:
    """Only PyTorch's current GPU counts, as each of our calls makes its GPU the current one."""
    if device.type != "cuda":
        return None
    current = torch.cuda.current_device()
    return current if device.index in (None, current) else None


def _stream_of(device: torch.device) -> int:
    return torch.cuda.current_stream(device).cuda_stream


class Gpu:
    def __init__(self, device: torch.device, index: int) -> None:
        probe = torch.empty(0, device=device)
        self.device, (kind, number) = probe.device, probe.__dlpack_device__()
        self._core = _core.open_gpu(index, (int(kind), number), _stream_of(device))

    @property
    def core(self) -> _core.Gpu:
        """Its work goes to the stream that is PyTorch's current one now."""
        self._core.follow(_stream_of(self.device))
        return self._core

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def features(self, delivery: _core.Delivery, column: str, shape: tuple[int, int]) -> Tensor:
        rows = self.empty(*shape)
        if rows.numel() > 0:
            self.core.gather_features(delivery, column, lent(rows))
        return rows


@cache
def _open(kind: str, index: int) -> Gpu | None:
    try:
        return Gpu(torch.device(kind), index)
    except Error as error:
        ranks.warn_once(f"batches are made on the CPU, and PyTorch's own kernels are used: {error}")
        return None


def make_current(given: str | torch.device, local_rank: int) -> torch.device:
    """A GPU without an index is the rank's own. It becomes PyTorch's current one."""
    device = torch.device(given)
    if device.type != "cuda":
        return device
    if not torch.cuda.is_available():
        raise InputError("the device is cuda, and PyTorch finds no GPU")
    if device.index is None:
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def gpu_of(device: torch.device) -> Gpu | None:
    """None unless our kernels can run there."""
    index = _index_of(device)
    return None if index is None else _open(device.type, index)


def lent(tensor: Tensor) -> object:
    """For a kernel that is queued at once, on the stream that frees the tensor."""
    return torch.to_dlpack(tensor.detach().contiguous())  # type: ignore[attr-defined]
