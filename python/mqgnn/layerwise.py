"""Runs an unchanged model one layer at a time, so that no node is computed twice.

The model's own `forward` runs on batches of one hop. Each layer that is done gives its kept rows in
place of computing, and the next one ends the call. What lies between the layers is done again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mqgnn.backends import Array, to_numpy
from mqgnn.errors import require


class _Reached(BaseException):  # So that no model catches it.
    def __init__(self, rows: Tensor) -> None:
        self.rows = rows


def _needs_degrees(layer: torch.nn.Module) -> bool:
    """One hop lacks those of its sources."""
    stock = type(layer).__module__.startswith("torch_geometric")
    return stock and type(layer).__name__ == "GCNConv" and bool(layer.normalize)


@contextmanager
def _replaced(layers: Sequence[torch.nn.Module], call: Callable[..., Any]) -> Iterator[None]:
    """`call` gets the layer and its own `forward` before the arguments."""
    own = {layer: vars(layer).get("forward") for layer in layers}
    for layer in own:
        vars(layer)["forward"] = partial(call, layer, layer.forward)
    try:
        yield
    finally:
        for layer, forward in own.items():
            vars(layer).pop("forward") if forward is None else vars(layer).update(forward=forward)


def calls_of(layers: Sequence[torch.nn.Module], run: Callable[[], object]) -> list[torch.nn.Module]:
    """Those that `run` calls, in its order and as often."""
    calls = []

    def note(layer: torch.nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
        calls.append(layer)
        return forward(*args, **kwargs)

    with _replaced(layers, note):
        run()
    return calls


class KeptLayers:
    """The outputs of all of a model's layers but the last, for all nodes."""

    def __init__(
        self, calls: list[torch.nn.Module], for_all_nodes: Callable[["KeptLayers"], Array]
    ) -> None:
        """`for_all_nodes` joins the `next_rows` of batches that have each node as a seed."""
        self._calls, self._rows = calls, list[Array]()
        self._degrees: Array | None = None
        for layer in calls:
            if _needs_degrees(layer) and self._degrees is None:
                self._degrees = for_all_nodes(self)
            if len(self._rows) + 1 < len(calls):
                self._rows.append(for_all_nodes(self))

    def next_rows(self, nodes: Array, seeds: int, run: Callable[[], object]) -> Array:
        """`run` calls the model on a batch of these `nodes`."""
        try:
            with self.in_use(nodes, stops=True):
                run()
        except _Reached as reached:
            return to_numpy(reached.rows[:seeds]).copy()
        raise RuntimeError("the model did not call all of its layers")

    @contextmanager
    def in_use(self, nodes: Array, stops: bool = False) -> Iterator[None]:
        """For one call of the model, on a batch of these `nodes`."""
        done = iter(self._rows)

        def call(layer: torch.nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
            like = next(each for each in (*args, *kwargs.values()) if isinstance(each, Tensor))
            if (rows := next(done, None)) is not None:
                kept = torch.from_numpy(rows[nodes]).to(like.device)
                return kept.to(like.dtype) if like.is_floating_point() else kept
            if _needs_degrees(layer):
                forward = partial(self._normalised, layer, forward, nodes)
            result = forward(*args, **kwargs)
            if stops:
                raise _Reached(result)
            return result

        with _replaced(self._calls, call):
            yield

    def _normalised(
        self,
        layer: Any,
        forward: Any,
        nodes: Array,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
    ) -> Any:
        if layer.add_self_loops:
            add_loops = require("torch_geometric.utils", "pyg").add_remaining_self_loops
            edge_index, edge_weight = add_loops(edge_index, edge_weight, 1 + layer.improved, len(x))
        weights = x.new_ones(edge_index.size(1)) if edge_weight is None else edge_weight
        if self._degrees is None:
            raise _Reached(weights.new_zeros(len(x)).index_add(0, edge_index[1], weights))
        factors = torch.from_numpy(self._degrees[nodes]).to(weights).rsqrt().nan_to_num(posinf=0)
        layer.normalize = False
        try:
            return forward(x, edge_index, factors[edge_index].prod(0) * weights)
        finally:
            layer.normalize = True
