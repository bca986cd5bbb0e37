"""A dataset or its servers to draw from."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from mqgnn import _core
from mqgnn.backends import Array
from mqgnn.errors import InputError
from mqgnn.examples import node_examples, whole_listing
from mqgnn.geometric.source import Drawn, Filler, Key, Source
from mqgnn.graph import Graph


class OnGraph(Source):
    def __init__(
        self, graph: Graph, time_attr: str | None, weight_attr: str | None, custom_cls: Any = None
    ) -> None:
        info = graph.info
        if info.timed and time_attr not in ("time", "edge_time"):
            raise InputError(
                "the graph has times, and an example would see its future; pass time_attr='time' "
                "to a NeighborLoader or LinkNeighborLoader, or partition with time_column='none'"
            )
        if time_attr and not info.timed:
            raise InputError("the graph has no times, so it takes no time_attr")
        if weight_attr and not (weight_attr == "edge_weight" and info.weighted):
            raise InputError("weight_attr must be 'edge_weight', on a graph that has weights")
        self.graph, self.core = graph, graph.core
        self._types = {about.name or None: about for about in graph.types}
        self.counts = {key: about.count for key, about in self._types.items()}
        self.edge_types = list(graph.edge_types) or [None]
        self._made = custom_cls or (HeteroData if self.typed else Data)
        self.masks: dict[tuple[Key, str], Array] = {}  # Further attributes of nodes.
        stored = [column.name for column in info.edge_columns]
        times = ["own_time" if "own_time" in stored else "time"] * info.timed
        self._edge_columns = times + ["features"] * (info.edge_feature_width > 0)
        self._time_name = "edge_time" if "own_time" in stored else time_attr

    @cached_property
    def node_times(self) -> dict[Key, Array]:  # type: ignore[override]
        having = [key for key, about in self._types.items() if "time" in about.columns]
        return {key: self.graph.read("time", None, key) for key in having if self.graph.info.timed}

    def bounds(self, times: Any) -> Array:
        return super().bounds(self.graph.times(times, len(times)))

    def split(self, key: Key, name: str) -> Array:
        """A collective."""
        examples = node_examples(self.graph, name, list(self._types).index(key), 1)
        return (
            whole_listing(self.graph, examples).ordinals.astype(np.int64) - self._types[key].start
        )

    def add_masks(self) -> None:
        """A collective: gives batches those of the splits."""
        for key, about in self._types.items():
            for split in ("train", "val", "test") if about.labels else ():
                mask = self.masks[key, f"{split}_mask"] = np.zeros(about.count, bool)
                mask[self.split(key, split)] = True

    def edge_index(self, key: Key) -> Any:
        starts, sources = _core.list_edges(self.core, self.edge_types.index(key))
        return np.stack([sources, np.repeat(np.arange(len(starts) - 1), np.diff(starts))])

    def prepare(self, form: _core.Form, nodes: bool, edges: bool) -> Filler:
        rules = form.placed
        assert rules
        rules.weights, rules.columns = self.graph.info.weighted, self._edge_columns
        form.placed = rules
        wanted = [about.usual_columns().values() for about in self._types.values() if nodes]
        form.columns = sorted({column.name for own in wanted for column in own})

        def fill(drawn: Drawn, delivery: _core.Delivery) -> Any:
            out, read = self._made(), delivery.columns()
            for key, about in self._types.items():
                store, numbers = out[key] if key else out, drawn.node[key]
                store.num_nodes = len(numbers)
                for name, column in about.usual_columns().items():
                    store[name] = torch.from_numpy(
                        about.values(name, read[column.name])
                        if nodes
                        else self.graph.read(name, numbers, key)
                    )
            for (key, name), mask in self.masks.items():
                (out[key] if key else out)[name] = torch.from_numpy(mask[drawn.node[key].numpy()])
            for kind, key in enumerate(self.edge_types):
                store = out[key] if key else out
                store.edge_index = drawn.edge_index[key]
                values = self._edge_values(delivery, kind, None if edges else drawn)
                for name, rows in values.items():
                    store[name] = torch.from_numpy(np.ascontiguousarray(rows))
            return out

        return fill

    def _edge_values(
        self, delivery: _core.Delivery, kind: int, changed: Drawn | None
    ) -> dict[str, Array]:
        """Outcomes are left out, as they may not be known yet."""
        info, key = self.graph.info, self.edge_types[kind]
        nodes, edges, _ = _core.by_type(delivery)
        index, numbers, data, weights, _ = edges[kind]
        values = {"edge_weight": weights} if info.weighted else {}
        rows = data.reshape(len(numbers), 8 * info.timed + 4 * info.edge_feature_width)
        if self._time_name:
            values[self._time_name] = rows[:, :8].copy().view(np.float64).reshape(-1)
        if info.edge_feature_width and (width := info.edge_features_of(kind)):
            values["edge_attr"] = rows[:, 8 * info.timed :][:, : 4 * width].copy().view(np.float32)
        if kept := self.graph.edge_data.get(kind):
            ends = [list(self._types).index(end) for end in key[::2]] if key else [0, 0]
            values |= kept.of(*(nodes[end][0][own] for end, own in zip(ends, index, strict=True)))
        if changed is None:
            return values
        if (wanted := changed.edge[key]) is None:
            return {}
        order = np.argsort(numbers)
        places = order[np.searchsorted(numbers, wanted.numpy(), sorter=order)]
        return {name: each[places] for name, each in values.items()}
