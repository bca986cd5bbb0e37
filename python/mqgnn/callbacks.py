"""What a Trainer tells the user's code while it fits."""

from collections.abc import Callable
from typing import Any


class Callback:
    """Is told how training goes. Returning True on any rank ends the training.

    Freeze or thaw weights in `on_epoch`, on all ranks.
    """

    def on_step(self, trainer: Any, step: int, loss: float) -> bool | None:
        """With the loss of the whole batch, once its sum has arrived. Steps count from 1."""
        return None

    def on_epoch(self, trainer: Any, epoch: int, scores: dict[str, float]) -> bool | None:
        """With the epoch's mean `loss`, and after a validation `valid` and `valid_loss`.

        All ranks have the same weights meanwhile.
        """
        return None


EpochFunction = Callable[[Any, int, dict[str, float]], bool | None]
