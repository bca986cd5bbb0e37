"""Batches that are whole subgraphs, with a loss on all their nodes."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from itertools import islice
from typing import Any

import numpy as np
import torch

from mqgnn import _core, ranks
from mqgnn.backends import Array, to_numpy
from mqgnn.convert import from_arrays
from mqgnn.errors import InputError
from mqgnn.geometric.on_graph import OnGraph
from mqgnn.geometric.passes import Passes, Seeds, Step, source_of
from mqgnn.geometric.source import Drawn, Source


class _Induced(Passes):
    """A subgraph cannot be cut without losing edges, so in a shared pass the ranks take turns."""

    def __init__(self, source: Source, count: int, walk: int, options: dict[str, Any]) -> None:
        if isinstance(source, OnGraph):
            source.add_masks()
        rules = _core.PlacedRules()
        rules.induced, rules.walk = True, walk
        super().__init__(source, rules, count, options)

    def __len__(self) -> int:
        return -(-super().__len__() // (ranks.world_size() if torch.is_grad_enabled() else 1))

    def _shares(self, batches: Iterator[Array]) -> Iterator[Step]:
        rank, count = ranks.join()
        while turn := list(islice(batches, count)):
            takers = len(range(rank % len(turn), count, len(turn)))
            yield turn[rank % len(turn)], slice(None), 1 / len(turn) / takers


class ClusterLoader(_Induced):
    """Cluster-GCN (Chiang et al., 2019): a batch is `batch_size` parts, with the edges among them.

    The parts are a dataset's own, so partition it into many more parts than servers; its batches
    also have `train_mask`, `val_mask` and `test_mask`. A `Data` is cut into `num_parts` by METIS.
    The ranks take turns at whole batches. The other arguments are those of a `DataLoader`, and
    `transform`.
    """

    def __init__(self, data: Any, num_parts: int | None = None, **kwargs: Any) -> None:
        source = source_of(data)
        if isinstance(source, OnGraph) == (num_parts is not None):
            raise InputError("a Data needs num_parts, and a dataset has parts of its own")
        parts = (source.core if num_parts is None else _cut(source, num_parts)).parts()
        if num_parts is None and not parts.any():
            raise InputError(
                "the dataset has one part, and so one batch; partition it with --parts"
            )
        members = np.split(np.argsort(parts, kind="stable"), np.bincount(parts).cumsum()[:-1])
        self._members = [each for each in members if len(each) > 0]
        super().__init__(source, len(self._members), 0, kwargs)

    def _seeds(self, index: Array, own: slice, random: np.random.Generator) -> Seeds:
        ordinals = np.concatenate([self._members[part] for part in index])
        return Seeds(ordinals, np.zeros_like(ordinals))


def _cut(source: Source, parts: int) -> _core.Graph:
    indices = []
    for key in source.edge_types:
        ends = zip(key[::2] if key else (None, None), to_numpy(source.edge_index(key)), strict=True)
        indices.append(np.stack([source.ordinals(*each) for each in ends]))
    count = sum(source.counts.values())
    with redirect_stderr(io.StringIO()):  # The partitioner would describe a graph of edges alone.
        return from_arrays(np.concatenate(indices, 1), num_nodes=count, parts=parts).core


class GraphSAINTRandomWalkSampler(_Induced):
    """GraphSAINT (Zeng et al., 2020): a batch is the nodes of `batch_size` walks, with their edges.

    It is for a graph without types, and a walk goes to the sources of a node's edges. With
    `sample_coverage`, batches are first drawn until the mean node has come that often, which keeps
    4 bytes for each node and edge. Each later one then has a `node_norm` for the losses and an
    `edge_norm` for the messages, which make both unbiased. The ranks take turns at whole batches.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        walk_length: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        **kwargs: Any,
    ) -> None:
        source = source_of(data)
        if source.typed:
            raise InputError("GraphSAINT is for a graph without types")
        if min(batch_size, num_steps) < 1 or walk_length < 0 or source.counts[None] == 0:
            raise InputError("batch_size and num_steps must be positive, and the graph have nodes")
        self._roots, self.walk_length, self.num_steps = batch_size, walk_length, num_steps
        self._counts: tuple[Array, Array, int] | None = None
        super().__init__(source, num_steps, walk_length, kwargs)
        if sample_coverage > 0:
            self._counts = self._count(sample_coverage)

    def _seeds(self, index: Array, own: slice, random: np.random.Generator) -> Seeds:
        # All ranks have the same `random`, and a step's walks must not depend on who takes it.
        seeds: Any = random.bit_generator.seed_seq
        own_random = np.random.default_rng([seeds.entropy, int(index[0])])
        roots = own_random.integers(self.source.counts[None], size=self._roots)
        roots = roots if self.walk_length > 0 else np.unique(roots)
        return Seeds(roots, own_random.integers(1 << 62, size=len(roots)))

    def _count(self, coverage: int) -> tuple[Array, Array, int]:
        """How many batches have each node and each edge, and the number of batches."""
        nodes = np.zeros(self.source.counts[None], np.float32)
        edges = np.zeros(self.source.core.info.edges, np.float32)
        steps = ((np.array([step]), slice(None), 1.0) for step in range(1 << 40))
        seen = batches = 0
        for delivery, *_ in self._deliveries(steps, 0, self._form()):
            drawn = self._drawn(delivery, None)
            nodes[drawn.node[None].numpy()] += 1
            edges[to_numpy(drawn.edge[None])] += 1
            seen, batches = seen + len(drawn.node[None]), batches + 1
            if seen >= coverage * len(nodes):
                break
        return nodes, edges, batches

    def _label(self, batch: Any, drawn: Drawn) -> None:
        if self._counts is None:
            return
        nodes, edges, batches = self._counts
        own = nodes[drawn.node[None].numpy()]
        shared = edges[to_numpy(drawn.edge[None])]
        # What the count has missed would have come about once.
        batch.node_norm = torch.from_numpy(batches / own.clip(1) / len(nodes))
        batch.edge_norm = torch.from_numpy(own[drawn.edge_index[None][1]].clip(1) / shared.clip(1))
