"""Subgraphs around links, and their negatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import loader as peer
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling

from mqgnn import _core
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.geometric.neighbors import Drawing, NeighborPasses
from mqgnn.geometric.passes import Seeds
from mqgnn.geometric.source import Drawn, Key, Source


class _Negatives:
    """Draws nodes of one type, by any weights, among those that exist by some times."""

    def __init__(self, source: Source, key: Key, weight: Tensor | None) -> None:
        self._count, times = source.counts[key], source.node_times.get(key)
        self._order = None if times is None else np.argsort(times, kind="stable")
        self._times = None if times is None else times[self._order]
        self._sums: Array | None = None
        if weight is not None:
            weights = to_numpy(weight).astype(np.float64)
            if weights.shape != (self._count,) or not (weights >= 0).all() or not weights.any():
                raise InputError(
                    f"the weights of negatives must be {self._count} numbers, one for each node: "
                    "none below 0, and not all 0"
                )
            self._sums = np.cumsum(weights if times is None else weights[self._order])

    def draw(self, count: int, times: Array | None, random: np.random.Generator) -> Array:
        among = np.full(count, self._count)
        if self._times is not None and times is not None:
            among = np.searchsorted(self._times, times, "right").clip(1)
        if self._sums is None:
            places = random.integers(among)
        else:
            goals = random.random(count) * self._sums[among - 1]
            places = np.minimum(np.searchsorted(self._sums, goals, "right"), among - 1)
        return places if self._order is None else self._order[places]


def _type_and_links(source: Source, given: Any) -> tuple[Key, Any]:
    key, links = next(iter(source.edge_types), None), given
    if isinstance(given, str) or (isinstance(given, tuple | list) and isinstance(given[-1], str)):
        key, links = source.edge_type(given, False), None
    elif source.typed and isinstance(given, tuple | list) and len(given) == 2:
        key, links = source.edge_type(given[0], given[1] is not None), given[1]
    elif len(source.edge_types) != 1:
        raise InputError("edge_label_index must be an edge type, or one and its links")
    links = to_numpy(source.edge_index(key) if links is None else links)
    if links.ndim != 2 or len(links) != 2:
        raise InputError(f"edge_label_index must be 2 x E, and has the shape {links.shape}")
    return key, links


class LinkNeighborLoader(NeighborPasses, peer.LinkNeighborLoader):  # type: ignore[misc]
    """PyTorch Geometric's `LinkNeighborLoader`, with its arguments and their meanings.

    All that is said of `NeighborLoader` holds for it. As in PyTorch Geometric, a link sees the
    edges up to and including its `edge_label_time`, so give it a time just before its own.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        given = dict(locals())
        if (edge_label_time is None) != (time_attr is None):
            absent = "time_attr" if time_attr is None else "edge_label_time"
            raise InputError(
                f"{absent!r} is not set; links in time need edge_label_time and time_attr"
            )
        self.link_sampler = drawing = Drawing(data, num_neighbors, given)
        self.edge_label_index, source = edge_label_index, drawing.source
        key, links = _type_and_links(source, edge_label_index)
        self._ends = key[::2] if key else (None, None)
        self._links = [source.numbers(*each) for each in zip(self._ends, links, strict=True)]
        input_id, count = kwargs.pop("input_id", None), links.shape[1]
        rows = {"edge_label": edge_label, "edge_label_time": edge_label_time, "input_id": input_id}
        for name, values in rows.items():
            if values is not None and len(values) != count:
                raise InputError(f"{name} has {len(values)} values, for {count} links")
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        self.neg_sampling = drawn = NegativeSampling.cast(neg_sampling)
        self._triplets = drawn is not None and drawn.is_triplet()
        if drawn is not None:
            weights = zip(self._ends, (drawn.src_weight, drawn.dst_weight), strict=True)
            self._negatives = [_Negatives(source, *each) for each in weights]
        if self._triplets and edge_label is not None:
            raise InputError("'edge_label' needs to be undefined for negatives that are triplets")
        if drawn is not None and edge_label is not None and count and edge_label.min() == 0:
            edge_label = edge_label + 1  # 0 is then for the negatives.
        self._bounds = np.zeros(0) if edge_label_time is None else source.bounds(edge_label_time)
        row, col = map(torch.from_numpy, self._links)
        self.input_data = EdgeSamplerInput(input_id, row, col, edge_label, edge_label_time, key)
        super().__init__(data, drawing, count, given)
        self._digest = _core.checksum(b"".join(a.tobytes() for a in (*self._links, self._bounds)))

    def _cached_nodes(self) -> Array:
        ends = zip(self._ends, self._links, strict=True)
        ordinals = [
            self.source.ordinals(key, np.flatnonzero(np.bincount(own))) for key, own in ends
        ]
        return np.union1d(*ordinals)

    def _pairs(
        self, index: Array, own: slice, random: np.random.Generator
    ) -> list[tuple[Array, Array]]:
        """For each end: its nodes, and the place of each in the whole batch.

        A link's negatives follow at each multiple of the number of links. Every rank draws all.
        """
        size, times = len(index), self.input_data.time
        extra = math.ceil(size * self.neg_sampling.amount) if self.neg_sampling else 0
        owners = np.arange(size + extra) % max(size, 1)
        places = np.flatnonzero((owners >= own.start) & (owners < own.stop))
        when = None if times is None else times.numpy()[index[owners[size:]]]
        ends = []
        for end, links in enumerate(self._links):
            if extra == 0 or (self._triplets and end == 0):
                ends.append((links[index[own]], places[places < size]))
            else:
                drawn = self._negatives[end].draw(extra, when, random)
                ends.append((np.concatenate([links[index], drawn])[places], places))
        return ends

    def _seeds(self, index: Array, own: slice, random: np.random.Generator) -> Seeds:
        (sources, source_places), (targets, target_places) = self._pairs(index, own, random)
        ends = zip(self._ends, (sources, targets), strict=True)
        ordinals = np.concatenate([self.source.ordinals(*each) for each in ends])
        links = index[np.concatenate([source_places, target_places]) % max(len(index), 1)]
        if self._rules.disjoint:
            rows = np.arange(len(ordinals))
            salts = np.concatenate([2 * source_places, 2 * target_places + 1])
        else:
            ordinals, rows = np.unique(ordinals, return_inverse=True)
            salts = np.zeros_like(ordinals)
        by_end = np.split(rows, [len(sources)])
        if self._ends[0] != self._ends[1]:  # Each type numbers its own rows.
            by_end = [each - each.min(initial=len(ordinals)) for each in by_end]
        bounds = self._bounds[links] if self._bounds.size else self._bounds
        labels = self._metadata(index[own], links[: len(sources)], *map(torch.from_numpy, by_end))
        return Seeds(ordinals, salts, bounds, labels)

    def _metadata(self, chosen: Array, links: Array, sources: Tensor, targets: Tensor) -> Any:
        """`links` has the link of each source."""
        inputs, count = self.input_data[torch.from_numpy(chosen)], len(chosen)
        times = None if inputs.time is None else self.input_data.time[torch.from_numpy(links)]
        if self._triplets:
            negatives = targets[count:].view(-1, count).t().contiguous().squeeze(-1)
            return inputs.input_id, sources, targets[:count], negatives, times
        labels = inputs.label
        if self.neg_sampling is not None:
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros(len(links) - count, *labels.shape[1:])])
        return inputs.input_id, torch.stack([sources, targets]), labels, times

    def _drawn(self, delivery: _core.Delivery, metadata: Any) -> Drawn:
        drawn = super()._drawn(delivery, metadata)
        if drawn.batch is not None:  # The trees of a link and of its negatives count as one.
            links = np.arange(2 * sum(each.numel() for each in metadata[1:4] if each is not None))
            table = links % max(len(metadata[0]), 1)
            for trees in drawn.batch.values():
                np.take(table, trees.numpy(), out=trees.numpy(), mode="clip")
        return drawn

    def _label(self, batch: Any, drawn: Drawn) -> None:
        key = self.input_data.input_type
        links, source, target = (batch[each] if each else batch for each in (key, *self._ends))
        links.input_id, *rest = drawn.metadata
        if self._triplets:
            source.src_index, target.dst_pos_index, target.dst_neg_index, times = rest
            source.seed_time = target.seed_time = times
            links.edge_label_index = links.edge_label_time = None
        else:
            links.edge_label_index, links.edge_label, links.edge_label_time = rest
