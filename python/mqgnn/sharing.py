"""RaCoM for an optimiser in Python.

The core sums flat gradients in the background, and says which updates to take. True ones take the
sums, in the same order on all ranks. Scratch ones take this rank's own gradients whose sums are
still under way, and are undone before the next true one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, ClassVar
from weakref import WeakSet

import numpy as np

from mqgnn import _core, ranks
from mqgnn.backends import Array, backend_of, to_numpy
from mqgnn.errors import InputError
from mqgnn.options import SHARING, Settings, require_known

Losses = list[tuple[int, float]]


class Shares:
    """What loaders and optimisers know of each other."""

    latest: ClassVar[float | None] = None  # This rank's share of the last batch of any loader.
    taken: ClassVar[bool] = False  # Whether anything shares gradients.
    optimizers: ClassVar[WeakSet[Any]] = WeakSet()  # Those of PyTorch that a RaCoM wraps.
    stepped: ClassVar["Sharing | None"] = None  # The last that took a step, until it is drained.

    @classmethod
    def settle(cls) -> None:
        """A collective: gives all ranks the same weights, if steps were taken."""
        if cls.stepped is not None:
            cls.stepped.drain()


class Sharing(ABC):
    """A subclass has the weights and the optimiser."""

    def __init__(
        self,
        options: dict[str, Any],
        sizes: list[int],
        spare: int = 0,
        gpu: _core.Gpu | None = None,
    ) -> None:
        """A collective. A flat gradient has `spare` values after those of the weights. With a
        `gpu`, the core's flat arrays are tensors there."""
        require_known(options, SHARING, "RaCoM")
        settings = Settings(options)
        shape = {"number of weights": sum(sizes), "number of tensors": len(sizes)}
        ranks.agree("RaCoM", {name: settings[name] for name in SHARING} | shape)
        Shares.taken = True
        self.core: _core.Sharing | None = None
        self.steps = 0
        self._ends = np.cumsum([0, *sizes])
        self._ahead = False
        self._repairs = 0
        if ranks.world_size() > 1:
            weights = np.zeros(sum(sizes) + spare, np.float32)
            self._export(weights)
            self.core = _core.start_sharing(settings.core, weights, gpu)
            self._adopt(self.core.weights())

    @abstractmethod
    def _export(self, weights: Array) -> None: ...

    @abstractmethod
    def _adopt(self, weights: Array) -> None:
        """A collective: takes these weights, and rank 0's state of the optimiser."""

    @abstractmethod
    def _apply(self, gradient: Array, scale: float) -> None:
        """Takes an update. `gradient` is only lent."""

    @abstractmethod
    def _remember(self) -> None: ...

    @abstractmethod
    def _go_back(self) -> None: ...

    def _pieces(self, flat: Any) -> list[Any]:
        return [flat[begin:end] for begin, end in pairwise(self._ends)]

    def _update(self, gradient: Array, scale: float, true: bool) -> None:
        assert self.core
        if true:
            self._leave_scratch()
        elif not self._ahead:
            self._remember()
            self._ahead = True
        self._apply(gradient, scale)
        if true:
            self._export(self.core.weights())

    def _leave_scratch(self) -> None:
        if self._ahead:
            self._go_back()
            self._ahead = False

    def _settle(self, core: _core.Sharing) -> None:
        self._leave_scratch()
        if core.repairs > self._repairs:
            self._repairs = core.repairs
            self._adopt(core.weights())
        core.look_ahead(self._update)

    @staticmethod
    def _share(given: Any) -> float:
        share = getattr(given, "share", given)
        share = Shares.latest if share is None else share
        return 1 / ranks.world_size() if share is None else float(share)

    def _submit(self, loss: float, share: float, requests: tuple[bool, bool]) -> Losses:
        """The core's gradient buffer holds this rank's terms."""
        assert self.core
        losses = self.core.submit(self._update, loss * share if share > 0 else 0, share, *requests)
        self._settle(self.core)
        return losses

    def drain(self) -> Losses:
        """Applies all sums that are under way. All ranks then have the same weights.

        Call it on all ranks before you evaluate or save the model.
        """
        if self.core is None:
            return []
        losses = self.core.drain(self._update)
        self._settle(self.core)
        return losses


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, list | tuple):
        for each in tree:
            yield from _leaves(each)
    elif tree is not None:
        yield tree


def _like(tree: Any, arrays: Iterator[Array]) -> Any:
    """The same nesting, shapes, types and libraries, with copies of other values."""
    if isinstance(tree, dict):
        return {key: _like(tree[key], arrays) for key in sorted(tree)}
    if isinstance(tree, list | tuple):
        items = [_like(each, arrays) for each in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if tree is None:
        return None
    model = to_numpy(tree)
    return backend_of(tree)(np.array(next(arrays), model.dtype).reshape(model.shape))


class ArrayRaCoM(Sharing):
    """RaCoM for JAX, NumPy, or any arrays with DLPack.

    `weights` and `state` are arrays, nested in dictionaries, lists and tuples. `update(weights,
    gradients, state)` returns the new weights and state, and must not change its arguments. Take
    each gradient at `self.weights`. All ranks start from the first's weights.
    """

    def __init__(
        self,
        weights: Any,
        update: Callable[[Any, Any, Any], tuple[Any, Any]],
        state: Any = None,
        **options: Any,
    ) -> None:
        self.weights, self.state, self._step = weights, state, update
        super().__init__(options, [to_numpy(each).size for each in _leaves(weights)])

    def step(self, gradients: Any, loss: Any = 0, share: Any = None) -> Losses:
        """`gradients` and `loss` are the means over this rank's `share` of the batch.

        Returns the steps whose sums have arrived, each with the loss of the whole batch.
        """
        self.steps += 1
        arrays = [to_numpy(each) for each in _leaves(gradients)]
        if [each.size for each in arrays] != np.diff(self._ends).tolist():
            raise InputError("the gradients do not have the sizes of the weights")
        if self.core is None:
            given = _like(self.weights, iter(arrays))
            self.weights, self.state = self._step(self.weights, given, self.state)
            return [(self.steps, float(loss))]
        own = self._share(share)
        for piece, array in zip(self._pieces(self.core.gradient()), arrays, strict=True):
            piece[:] = own * array.reshape(-1) if own > 0 else 0
        return self._submit(float(loss), own, (False, False))

    def _export(self, weights: Array) -> None:
        for piece, each in zip(self._pieces(weights), _leaves(self.weights), strict=True):
            piece[:] = to_numpy(each).reshape(-1)

    def _adopt(self, weights: Array) -> None:
        self.weights = _like(self.weights, iter(self._pieces(weights)))
        first = (ranks.gather_arrays(to_numpy(each))[0] for each in _leaves(self.state))
        self.state = _like(self.state, first)

    def _apply(self, gradient: Array, scale: float) -> None:
        gradients = _like(self.weights, iter(self._pieces(gradient * scale)))
        self.weights, self.state = self._step(self.weights, gradients, self.state)

    def _remember(self) -> None:
        self._true = self.weights, self.state

    def _go_back(self) -> None:
        self.weights, self.state = self._true
