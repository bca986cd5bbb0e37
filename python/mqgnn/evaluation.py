"""A model's outputs for many examples, and their scores."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from mqgnn import _core, ranks
from mqgnn.assembly import Assembler
from mqgnn.backends import Array, to_numpy
from mqgnn.batch import Batch
from mqgnn.calling import in_mode
from mqgnn.errors import InputError
from mqgnn.examples import Listing
from mqgnn.graph import NUMBER, SEVERAL, Graph
from mqgnn.layerwise import KeptLayers
from mqgnn.objective import Objective
from mqgnn.options import Settings
from mqgnn.pieces import Pieces, drawing_of, fanouts_of

_AT_ONCE = 1 << 16  # Examples whose outputs the ranks hand each other together.
_WIDE_SPREAD = 0.5  # Logits that vary so much are not all between 0 and 1.
_AT_A_THRESHOLD = ("accuracy", "micro-f1", "macro-f1")


def _joined(pieces: list[Array]) -> Array:
    return np.concatenate(pieces) if pieces else np.zeros(0, np.float32)


def _in_order(rows: Array, indices: Array) -> Array:
    """A collective: those of all ranks."""
    ordered: Array = ranks.join_arrays(rows)[np.argsort(ranks.join_arrays(indices))]
    return ordered


def _room_for(shape: tuple[int, ...], dtype: Any, memory: int) -> Array:
    """In a file without a name, if it would take more than `memory`."""
    if np.prod(shape) * dtype.itemsize <= memory:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * dtype.itemsize)
        return np.memmap(file, dtype, "r+", shape=shape)


class Evaluator:
    """With all neighbours for so many `hops`, unless the settings have an `eval_fanout`.

    With the `layers` that the model calls, it goes one layer at a time where that is less work.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        objective: Objective,
        settings: Settings,
        seeds: tuple[Graph, list[int]],
        device: torch.device,
        reach: tuple[int, list[torch.nn.Module]],
    ) -> None:
        (self._graph, types), (hops, self._layers) = seeds, reach
        self._model, self._objective = model, objective
        self._node_type = self._graph.types[types[0]].name

        def pieces(hops: int, types: list[int]) -> Pieces:
            drawing = drawing_of(settings, hops, self._graph.info.timed)
            form, whole = objective.call.form, objective.task.name == "graph"
            assemble = Assembler(self._graph, Settings(drawing), form, types, device=device)
            bounded = whole or min(fanouts_of(drawing)) >= 0
            return Pieces(model, assemble, settings["batch_size"] if bounded else None)

        self._deep = pieces(hops, types)
        if max(fanouts_of(drawing_of(settings, hops, self._graph.info.timed))) >= 0:
            self._layers = []
        if self._layers:
            self._shallow, self._nodes = pieces(1, types), pieces(1, types[:1])

    def batches(self, examples: _core.Examples) -> Iterator[Batch]:
        return self._deep.batches(examples)

    def _keep_layers(self, examples: _core.Examples, total: int) -> KeptLayers | None:
        """A collective, for so many examples like these."""
        if not self._layers:
            return None
        own = self._deep.count_edges(examples, -(-total // ranks.world_size()))
        if sum(ranks.gather(own)) <= self._graph.num_edges:
            return None
        with in_mode(self._model, False):
            return KeptLayers(self._layers, self._for_all_nodes)

    def _for_all_nodes(self, kept: KeptLayers) -> Array:
        """A collective: each rank computes some of the next layer's rows, and gets all."""
        graph, whole = self._graph, np.zeros(0)
        for first in range(0, graph.num_nodes, _AT_ONCE):
            nodes = np.arange(first, min(first + _AT_ONCE, graph.num_nodes))
            rows, indices = [], []
            for batch in self._nodes.batches(Listing(nodes).open(graph)):
                run = partial(self._objective.call.on_nodes, batch)
                rows.append(kept.next_rows(to_numpy(batch.n_id), batch.batch_size, run))
                indices.append(to_numpy(batch.input_id))
                del batch, run
            some = _in_order(_joined(rows), _joined(indices))
            if first == 0:
                memory = graph.core.memory // 4 // len(self._layers)
                whole = _room_for((graph.num_nodes, *some.shape[1:]), some.dtype, memory)
            whole[nodes] = some
        return whole

    def _outputs(
        self, examples: _core.Examples, kept: KeptLayers | None, labelled: bool
    ) -> tuple[Array, Array]:
        """This rank's, with their labels or else their indices."""
        objective, outputs, others = self._objective, [], []
        with in_mode(self._model, False):
            for batch in (self._shallow if kept else self._deep).batches(examples):
                with kept.in_use(to_numpy(batch.n_id)) if kept else nullcontext():
                    outputs.append(to_numpy(objective.outputs(batch, self._node_type)[0]).copy())
                others.append(to_numpy(objective.wanted(batch) if labelled else batch.input_id))
                del batch
        return _joined(outputs), _joined(others)

    def stream(self, listing: Listing) -> Iterator[tuple[Listing, torch.Tensor]]:
        """A collective: some examples after others, with their outputs, on every rank."""
        kept = None
        for first in range(0, len(listing), _AT_ONCE):
            some = listing.pick(np.arange(first, min(first + _AT_ONCE, len(listing))))
            distinct, places = some.distinct()
            examples = distinct.open(self._graph, own_times=self._objective.task.name == "node")
            if first == 0:
                kept = self._keep_layers(examples, len(listing) * len(distinct) // len(some))
            yield some, torch.from_numpy(_in_order(*self._outputs(examples, kept, False))[places])

    def predict(self, listing: Listing) -> torch.Tensor:
        """A collective."""
        return torch.cat([outputs for _, outputs in self.stream(listing)] or [torch.zeros(0)])

    def score(self, examples: _core.Examples, metrics: list[str]) -> list[tuple[float, float]]:
        """A collective: each metric's value, and the usual loss."""
        own = self._outputs(examples, self._keep_layers(examples, examples.total), True)
        outputs, labels = (each.astype(np.float32) for each in own)
        objective = self._objective
        kind, width = objective.kind, objective.width
        doubted = (
            kind == SEVERAL and not objective.knows_units and set(metrics) & {*_AT_A_THRESHOLD}
        )
        if doubted:
            lows, highs = np.array(
                ranks.gather([float(f(outputs, initial=0.5)) for f in (np.min, np.max)])
            ).T
            if lows.min() >= 0 and highs.max() <= 1 and highs.max() - lows.min() > _WIDE_SPREAD:
                raise InputError(
                    "the outputs lie in [0, 1], and could be logits or probabilities; end the "
                    "model with its logits or with a sigmoid, or pass metric='auc'"
                )
        outputs = objective.logits(torch.from_numpy(outputs)).numpy()
        objective.require_classes(torch.from_numpy(labels))
        rows = outputs.reshape(-1, 1 if kind == NUMBER else width)
        return [_core.score(metric, kind, rows, labels.reshape(-1)) for metric in metrics]
