"""Notices ranks that each train a model of their own, on their parts of a loader's batches."""

import sys
from itertools import count
from typing import Any

from mqgnn import _core, ranks
from mqgnn.backends import to_numpy
from mqgnn.errors import InputError
from mqgnn.sharing import Shares

_SHUFFLED_PASSES = count(1)
# Without PyTorch nothing shows training, and more shuffled passes stand for it.
_PASSES_TO_LOOK = 2


class UnsharedWatch:
    """Follows one pass of a loader, as a context."""

    def __init__(self, shuffled: bool, vouched: bool) -> None:
        self._shuffled = shuffled
        self._watches = ranks.world_size() > 1 and not vouched
        self._optimizer: Any = None  # The last that stepped without RaCoM.
        self._stepped = False
        self._hook: Any = None

    def __enter__(self) -> "UnsharedWatch":
        if self._watches and (optimizers := sys.modules.get("torch.optim.optimizer")):
            self._hook = optimizers.register_optimizer_step_post_hook(self._on_step)
        return self

    def __exit__(self, *_: object) -> None:
        if self._hook:
            self._hook.remove()

    def _on_step(self, optimizer: Any, *_: object) -> None:
        self._stepped = True
        if optimizer not in Shares.optimizers:
            self._optimizer = optimizer

    def require_steps(self) -> None:
        """After a pass that was divided among the ranks because gradients were on."""
        if self._watches and not (self._stepped or Shares.stepped):
            raise InputError(
                "gradients were on, so each rank got only a part of every batch, but no optimiser "
                "took a step; to evaluate, put the whole loop under torch.no_grad(), or to keep "
                "the parts, pass own_sharing=True to the loader"
            )

    def finish(self) -> None:
        """After the pass. A collective if the ranks have taken steps without RaCoM."""
        if not self._watches:
            return
        if self._optimizer is not None:
            weights = [each for group in self._optimizer.param_groups for each in group["params"]]
            digests = [_core.checksum(to_numpy(each).tobytes()) for each in weights]
            apart = any(theirs != digests for theirs in ranks.gather(digests))
        else:
            blind = self._shuffled and not (self._hook or Shares.taken)
            apart = blind and next(_SHUFFLED_PASSES) > _PASSES_TO_LOOK
        if apart:
            raise InputError(
                "each rank gets a part of every batch, and no gradients are shared, so each trains "
                "a model of its own; wrap the optimiser in mqgnn.RaCoM, or if you share them in "
                "another way, pass own_sharing=True to the Loader"
            )
