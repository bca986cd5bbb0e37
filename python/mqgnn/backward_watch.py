"""Notices gradients that would not add up to those of the whole batch."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mqgnn.errors import InputError
from mqgnn.reductions import require_mean

# For each backward pass under way, from the outermost: the operations that made its losses.
_running: list[list[Any]] = []


@functools.cache
def _follow_backward() -> None:
    """PyTorch has no hook that gets the loss, so this wraps what `Tensor.backward` calls."""
    plain = torch.autograd.backward

    @functools.wraps(plain)
    def backward(tensors: Any, *arguments: Any, **keywords: Any) -> None:
        losses = tensors if isinstance(tensors, Sequence) else [tensors]
        _running.append([getattr(each, "grad_fn", None) for each in losses])
        try:
            plain(tensors, *arguments, **keywords)
        finally:
            _running.pop()

    torch.autograd.backward = backward


class BackwardWatch:
    """Follows the backward passes that reach some weights, until `close`."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        if weights:
            _follow_backward()
        self._hooks = [each.register_post_accumulate_grad_hook(self._note) for each in weights]
        self._roots: list[Any] = []  # The last pass's, as in `_running`.
        self._left: list[tuple[Tensor, Tensor, int]] = []  # A weight, its gradient and version.

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _note(self, weight: Tensor) -> None:
        if _running and _running[0] is not self._roots:
            self._roots, self._left = _running[0], []
        if weight.grad is not None:
            self._left.append((weight, weight.grad, weight.grad._version))

    def require_plain(self) -> None:
        """That the last pass was of a mean, and its gradients are as it left them. Forgets it."""
        roots, left, self._roots, self._left = self._roots, self._left, [], []
        for root in roots:
            require_mean(root)
        if any(w.grad is not None and (w.grad is not g or g._version != v) for w, g, v in left):
            raise InputError(
                "the gradients were changed after backward, as by clip_grad_norm_, and each rank "
                "has only a part of the batch's; pass clip=NORM to RaCoM, or change their sum in a "
                "hook, with optimizer.optimizer.register_step_pre_hook"
            )
