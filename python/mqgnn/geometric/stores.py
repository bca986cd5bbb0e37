"""A dataset or its servers, as PyTorch Geometric's remote backend."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch_geometric import data as peer

from mqgnn import _core
from mqgnn.backends import to_numpy
from mqgnn.errors import InputError
from mqgnn.graph import Graph
from mqgnn.loader import as_graph


def _refuse_changes(*_: object) -> NoReturn:
    raise InputError("a dataset cannot be changed; partition a new one")


class FeatureStore(peer.FeatureStore):  # type: ignore[misc]
    """The numeric columns of a graph's nodes. Only the rows that are asked for are read.

    It takes a `Graph`, a dataset folder or server addresses. Without types, the group is None.
    """

    def __init__(self, graph: Any) -> None:
        super().__init__()
        self.graph = as_graph(graph)

    _put_tensor = _remove_tensor = _refuse_changes

    def get_all_tensor_attrs(self) -> list[Any]:
        return [
            peer.TensorAttr(about.name or None, name)
            for about in self.graph.types
            for name in about.usual_columns()
        ]

    def _has(self, attr: Any) -> bool:
        key = attr.group_name, attr.attr_name
        return any(key == (own.group_name, own.attr_name) for own in self.get_all_tensor_attrs())

    def _get_tensor(self, attr: Any) -> Tensor | None:
        if not self._has(attr):
            return None
        index = attr.index
        if isinstance(index, slice):
            count = self.graph.types[self.graph.type_index(attr.group_name)].count
            index = np.arange(*index.indices(count))
        single = index is not None and to_numpy(index).ndim == 0
        nodes = [int(index)] if single else index
        rows = torch.from_numpy(self.graph.read(attr.attr_name, nodes, attr.group_name))
        return rows[0] if single else rows

    def _get_tensor_size(self, attr: Any) -> tuple[int, ...] | None:
        if not self._has(attr):
            return None
        if attr.index is not None:
            return tuple(self.get_tensor(attr).shape)
        count = self.graph.types[self.graph.type_index(attr.group_name)].count
        return (count, *self.graph.read(attr.attr_name, [], attr.group_name).shape[1:])


class GraphStore(peer.GraphStore):  # type: ignore[misc]
    """A graph's edges, by their targets, and read-only. A batch's `e_id` is a position here.

    Our loaders draw from it on the servers. PyTorch Geometric's own first fetch all its edges, and
    are refused a graph with times.
    """

    def __init__(self, graph: Any) -> None:
        super().__init__()
        self.graph = as_graph(graph)

    _put_edge_index = _remove_edge_index = _refuse_changes

    @cached_property
    def _keys(self) -> list[Any]:
        return list(self.graph.edge_types) or [None]

    def get_all_edge_attrs(self) -> list[Any]:
        counts = {about.name: about.count for about in self.graph.types}
        ends = [key[::2] if key else ("", "") for key in self._keys]
        return [
            peer.EdgeAttr(key, "csc", is_sorted=True, size=(counts[source], counts[target]))
            for key, (source, target) in zip(self._keys, ends, strict=True)
        ]

    def _get_edge_index(self, edge_attr: Any) -> tuple[Tensor, Tensor] | None:
        if edge_attr.edge_type not in self._keys or edge_attr.layout.value != "csc":
            return None
        if self.graph.info.timed:
            raise InputError(
                "the graph has times, which a list of its edges leaves out, so every example would "
                "see its future; give the stores to mqgnn.NeighborLoader, with time_attr='time'"
            )
        starts, sources = _core.list_edges(self.graph.core, self._keys.index(edge_attr.edge_type))
        return torch.from_numpy(sources), torch.from_numpy(starts)


def graph_behind(stores: tuple[Any, Any]) -> Graph | None:
    """None unless both are ours, and of one graph."""
    features, edges = stores
    if not (isinstance(features, FeatureStore) and isinstance(edges, GraphStore)):
        return None
    return edges.graph if features.graph.info.identity == edges.graph.info.identity else None
