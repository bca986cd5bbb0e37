"""RaCoM for the optimisers of PyTorch."""

import copy
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mqgnn import _core, ranks, stored
from mqgnn.backends import Array
from mqgnn.backward_watch import BackwardWatch
from mqgnn.errors import InputError
from mqgnn.gpus import gpu_of
from mqgnn.sharing import Losses, Shares, Sharing


def _bytes_of(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def _as_tensor(flat: Array | Tensor) -> Tensor:
    return flat if isinstance(flat, Tensor) else torch.from_numpy(flat)


@torch.no_grad()
def equalize(tensors: dict[str, Tensor], weight: float) -> None:
    """A collective: makes tensors the same on all ranks.

    Those that differ become their mean by `weight`, or if they are not of floating point, the value
    of the rank with the most weight.
    """
    ranks.agree("comparison of tensors", {f"shape of {k}": t.shape for k, t in tensors.items()})
    digests = [_core.checksum(_bytes_of(tensor)) for tensor in tensors.values()]
    weights, everyone = zip(*ranks.gather((weight, digests)), strict=True)
    heaviest = weights.index(max(weights))
    for tensor, *seen in zip(tensors.values(), *everyone, strict=True):
        if len(set(seen)) == 1:
            continue
        copies = [
            torch.frombuffer(bytearray(each), dtype=tensor.dtype).view(tensor.shape)
            for each in _core.gather(_bytes_of(tensor))
        ]
        result = copies[heaviest]
        if tensor.is_floating_point() and weights[heaviest] < sum(weights):
            terms = [w * each.double() for w, each in zip(weights, copies, strict=True) if w > 0]
            result = sum(terms[1:], terms[0]) / sum(weights)
        tensor.copy_(result)


def refuse_batch_statistics(model: torch.nn.Module) -> None:
    """For a rank among several, with the model as it is trained."""
    for name, each in model.named_modules():
        if isinstance(each, torch.nn.modules.batchnorm._BatchNorm) and each.training:
            raise InputError(
                f"{name} would normalise by one rank's rows, so the result would depend on the "
                "ranks; use layer normalisation, or pass local_batch_norm=True to accept that"
            )


class RaCoM(Sharing):
    """Wraps an optimiser, so that its steps follow the gradients of all ranks.

    All ranks start from the first's weights. With `model`, its buffers and frozen weights are kept
    equal too; give it the model itself, and no `DistributedDataParallel`. `clip` bounds the norm of
    the summed gradient. The options are `sync`, `staleness`, `sync_period`, `lockstep_start` and
    `collectives`, as for `mqgnn train`. It sums in float32, and refuses weights of float64.

    Build schedulers on its attribute `optimizer`. Until `drain`, the weights are provisional, so
    change them only in a step hook of that optimiser.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: torch.nn.Module | None = None,
        *,
        clip: float = 0,
        local_batch_norm: bool = False,
        **options: Any,
    ) -> None:
        self.optimizer, self._model, self._clip = optimizer, model, clip
        Shares.optimizers.add(optimizer)
        self._weight = 0.0  # The shares that have gone into the buffers since they were equal.
        self._requests = (False, False)
        self._trained = self._trainable()
        several = ranks.world_size() > 1
        if several:
            self._check()
        self._unchecked = None if local_batch_norm else model  # Until it takes a step.
        self._shared = self._trained if several else []
        self.watch = BackwardWatch(self._shared)
        weakref.finalize(self, self.watch.close)
        devices = {each.device for each in self._trained}
        gpu = gpu_of(devices.pop()) if len(devices) == 1 else None
        ranks.agree("RaCoM")
        self.gpu = gpu if all(ranks.gather(gpu is not None)) else None  # That has the sums.
        sizes = [each.numel() for each in self._shared]
        # For each tensor: whether it has a dense gradient, and whether a sparse one.
        super().__init__(options, sizes, 2 * len(sizes), self._follow_stream())
        if several and model is not None:
            trained = set(map(id, self._trained))
            rest = {k: each for k, each in model.named_parameters() if id(each) not in trained}
            equalize(rest | dict(model.named_buffers()), ranks.rank() == 0)

    def _follow_stream(self) -> _core.Gpu | None:
        return self.gpu.core if self.gpu else None

    def _trainable(self) -> list[Tensor]:
        groups = self.optimizer.param_groups
        return [each for group in groups for each in group["params"] if each.requires_grad]

    def _check(self) -> None:
        model = self._model
        named = [*model.named_parameters(), *model.named_buffers()] if model is not None else []
        for name, each in [*named, *(("a weight", each) for each in self._trained)]:
            if torch.nn.parameter.is_lazy(each):
                raise InputError(
                    f"{name} is lazily shaped and has no shape yet, so the ranks would make "
                    "different ones; run one batch through the model first, or remove a layer that "
                    "is never used"
                )
        for name, module in model.named_modules() if model is not None else ():
            if isinstance(module, torch.nn.parallel.DistributedDataParallel):
                raise InputError(
                    "DistributedDataParallel would average the gradients before RaCoM weighs them; "
                    "pass the model itself"
                )
            if getattr(module, "max_norm", None) is not None:
                raise InputError(
                    f"{name} has a max_norm, so each rank would change other rows of it"
                )
        for each in self._trained:
            if each.dtype not in (torch.float32, torch.float16, torch.bfloat16):
                raise InputError(f"RaCoM sums gradients in float32, and a weight is {each.dtype}")

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return self.optimizer.param_groups

    @property
    def outdated(self) -> bool:
        """Whether weights were added, frozen or thawed since it was made."""
        return list(map(id, self._trainable())) != list(map(id, self._trained))

    def state_dict(self) -> dict[str, Any]:
        """That of the optimiser, which is the same on all ranks after `drain`."""
        return self.optimizer.state_dict()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def step(self, loss: Tensor | float = 0, share: Any = None) -> Losses:
        """Call it on every rank, after `backward` of the mean loss over its part of a batch.

        On several ranks it refuses what would not add up to the batch's gradient: a sum, a mean
        with class weights, and gradients that were changed since, as by `clip_grad_norm_`. `share`
        is that batch, or this rank's share of its seeds; by default that of the last batch of any
        loader. Returns the steps whose sums have arrived, each with the whole batch's `loss`.
        """
        self.steps += 1
        value = float(loss.detach() if isinstance(loss, Tensor) else loss)
        if self.core is None:
            self._descend()
            return [(self.steps, value)]
        if self.outdated:
            raise InputError(
                "weights were added, frozen or thawed; do that in a Trainer's on_epoch, or after "
                "drain, and make a new RaCoM"
            )
        if self._unchecked is not None:
            refuse_batch_statistics(self._unchecked)
            self._unchecked = None
        self.watch.require_plain()
        own, Shares.stepped = self._share(share), self
        self._weight += own
        self._follow_stream()
        self._fill(self.core.gradient(), own)
        requests, self._requests = self._requests, (False, False)
        return self._submit(value, own, requests)

    def request(self, checkpoint: bool, stop: bool) -> None:
        """Wishes that travel with the next gradient, so that all ranks learn of them together."""
        self._requests = (checkpoint, stop)

    def take_requests(self) -> tuple[bool, bool]:
        return self.core.take_requests() if self.core else self._requests

    def drain(self) -> Losses:
        self._follow_stream()
        losses, Shares.stepped = super().drain(), None
        if self.core and self._model is not None:
            equalize(dict(self._model.named_buffers()), self._weight)
            self._weight = 0
        return losses

    def _descend(self) -> None:
        if self._clip > 0:
            torch.nn.utils.clip_grad_norm_(self._trainable(), self._clip)
        self.optimizer.step()

    def _tensors(self, flat: Array) -> list[tuple[Tensor, Tensor]]:
        pieces = zip(self._shared, self._pieces(_as_tensor(flat)), strict=True)
        return [(weight, piece.view(weight.shape)) for weight, piece in pieces]

    @torch.no_grad()
    def _fill(self, flat: Array, share: float) -> None:
        kinds = np.zeros((len(self._shared), 2), np.float32)
        for kind, (weight, piece) in zip(kinds, self._tensors(flat), strict=True):
            if weight.grad is None or share == 0:
                piece.zero_()
            elif weight.grad.is_sparse:
                kind[1], rows = 1, weight.grad.coalesce().to(piece.device)
                piece.zero_()[tuple(rows.indices())] = share * rows.values().float()
            else:
                kind[0] = 1
                piece.copy_(weight.grad).mul_(share)
        _as_tensor(flat)[self._ends[-1] :].copy_(torch.from_numpy(kinds).view(-1))

    @torch.no_grad()
    def _apply(self, gradient: Array, scale: float) -> None:
        own = [weight.grad for weight in self._shared]
        kinds = gradient[self._ends[-1] :].reshape(-1, 2).tolist()
        for (dense, sparse), (weight, piece) in zip(kinds, self._tensors(gradient), strict=True):
            total = (piece * scale).to(weight.device, weight.dtype) if dense or sparse else None
            weight.grad = total.to_sparse(1) if total is not None and not dense else total
        self._descend()
        for weight, earlier in zip(self._shared, own, strict=True):
            weight.grad = earlier

    @torch.no_grad()
    def _export(self, weights: Array) -> None:
        for weight, piece in self._tensors(weights):
            piece.copy_(weight)

    @torch.no_grad()
    def _adopt(self, weights: Array) -> None:
        for weight, piece in self._tensors(weights):
            weight.copy_(piece)
        state = self.optimizer.state_dict()
        if any(ranks.gather(bool(state["state"]))):
            self.optimizer.load_state_dict(stored.broadcast(state))

    def _remember(self) -> None:
        state = self.optimizer.state
        self._true = [weight.detach().clone() for weight in self._shared], dict(state)
        state.update({weight: copy.deepcopy(own) for weight, own in state.items()})

    @torch.no_grad()
    def _go_back(self) -> None:
        values, state = self._true
        for weight, value in zip(self._shared, values, strict=True):
            weight.copy_(value)
        self.optimizer.state.clear()
        self.optimizer.state.update(state)
