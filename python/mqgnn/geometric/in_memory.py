"""A `Data` or `HeteroData` to draw from. Only its edges are copied, and its attributes are not."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData, remote_backend_utils
from torch_geometric.loader import utils

from mqgnn import _core, adjacency
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.geometric.source import Drawn, Filler, Key, Source, exact_times

_EXACT_TIMES = 1 << 52  # Past this, a float64 does not tell a whole number from the next.
_NOT_LENT: tuple[int, Any, int, Any] = (0, None, 0, None)


def _bytes_of(value: Any) -> Array | None:
    """A row for each of a tensor's, if the pipeline's threads can read them."""
    plain = type(value) is Tensor and value.layout == torch.strided and value.is_cpu
    if not plain or value.requires_grad or value.is_quantized or value.is_inference():
        return None
    if value.numel() == 0 or not value.is_contiguous() or value.is_conj() or value.is_neg():
        return None
    rows: Array = value.view(-1).view(torch.uint8).view(len(value), -1).numpy()
    return rows


def _picked(value: Any, index: Tensor, dim: int) -> Any:
    if isinstance(value, list | tuple):
        return [value[at] for at in index.tolist()]
    return utils.index_select(value, index.to(getattr(value, "device", "cpu")), dim)


class InMemory(Source):
    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        self.data = data
        self.counts = {key: store.num_nodes for key, store in self._node_stores(data).items()}
        for key in [key for key, count in self.counts.items() if count is None]:
            raise InputError(f"the number of {key or 'the'} nodes is unknown; set num_nodes")
        self.edge_types = list(self._edge_stores(data))
        indices = {key: to_numpy(self.edge_index(key)) for key in self.edge_types}
        for index in indices.values():
            if index.ndim != 2 or len(index) != 2 or (index.size and index.dtype.kind not in "iu"):
                raise InputError(f"edge_index must be 2 x E integers; it is {index.shape}")
        self._moments: Array | None = None  # If times are too large, they count by their order.
        times, weights = self._times(time_attr, indices), self._weights(weight_attr)
        places = {key: at for at, key in enumerate(self.counts)}
        lists = []
        for key, index in indices.items():
            ends = key[::2] if key else (None, None)
            for end in set(ends) - places.keys():
                raise InputError(f"the number of {end} nodes is unknown; set num_nodes")
            sources, targets = np.ascontiguousarray(index, np.int64)
            own = times.get(key, np.zeros(0)), weights.get(key, np.zeros(0, np.float32))
            lists.append((places[ends[0]], places[ends[1]], sources, targets, *own))
        self.core = _core.open_lists(list(self.counts.values()), lists, torch.get_num_threads())

    @staticmethod
    def _node_stores(data: Any) -> dict[Key, Any]:
        return dict(data.node_items()) if isinstance(data, HeteroData) else {None: data.stores[0]}

    @staticmethod
    def _edge_stores(data: Any) -> dict[Key, Any]:
        return dict(data.edge_items()) if isinstance(data, HeteroData) else {None: data.stores[0]}

    def edge_index(self, key: Key) -> Any:
        store = self._edge_stores(self.data)[key]
        if "adj_t" in store:
            return adjacency.edges_of(store.adj_t)[0]
        if "adj" in store and "edge_index" not in store:
            raise InputError("the graph has adj; give it edge_index or adj_t")
        return store.get("edge_index", torch.zeros(2, 0, dtype=torch.long))

    def _times(self, name: str | None, indices: dict[Key, Array]) -> dict[Key, Array]:
        """By edge type: from when each edge may be drawn."""
        self.node_times = {}
        if name is None:
            return {}
        having = {k: s for k, s in self._node_stores(self.data).items() if name in s}
        self.node_times = {
            k: exact_times(s[name]) for k, s in having.items() if s.is_node_attr(name)
        }
        times = {
            key: exact_times(store[name])
            for key, store in self._edge_stores(self.data).items()
            if name in store and None not in self.node_times and store.is_edge_attr(name)
        }
        if bool(times) == bool(self.node_times):
            raise InputError(f"time_attr {name!r} must be of nodes or of edges, and not of both")
        every = list((times or self.node_times).values())
        if any(a.dtype.kind != "f" and np.abs(a).max(initial=0) > _EXACT_TIMES for a in every):
            self._moments = np.unique(np.concatenate(every))
        for key, index in indices.items():
            if (source := key and key[0]) in self.node_times:
                times[key] = self.node_times[source][self.numbers(source, index[0])]
        if self._moments is not None:
            times = {key: np.searchsorted(self._moments, each) for key, each in times.items()}
        return {key: each.astype(np.float64) for key, each in times.items()}

    def bounds(self, times: Any) -> Array:
        if self._moments is None:
            return super().bounds(times)
        return np.searchsorted(self._moments, exact_times(times), "right").astype(np.float64)

    def _weights(self, name: str | None) -> dict[Key, Array]:
        stores = self._edge_stores(self.data).items()
        weights = {key: to_numpy(store[name]) for key, store in stores if name and name in store}
        if name and not weights:
            raise InputError(f"weight_attr is {name!r}, and the edges have no such attribute")
        for each in weights.values():
            if each.ndim != 1 or not (np.isfinite(each) & (each >= 0)).all():
                raise InputError(f"{name} must be a finite number of at least 0 for each edge")
        return {key: np.ascontiguousarray(each, np.float32) for key, each in weights.items()}

    def _attributes(self, of_edges: bool) -> Iterator[tuple[Key, str, Any, int]]:
        """Those with a row for each node or edge: the type, name, value, and axis of the rows."""
        for key, store in (self._edge_stores if of_edges else self._node_stores)(self.data).items():
            for name, value in store.items():
                follows = store.is_edge_attr if of_edges else store.is_node_attr
                if name not in ("edge_index", "adj_t") and follows(name):
                    yield key, name, value, self.data.__cat_dim__(name, value, store)

    def prepare(self, form: _core.Form, nodes: bool, edges: bool) -> Filler:
        lent: dict[tuple[bool, Key, str], tuple[int, Any, int, Any]] = {}
        for of_edges in [False] * nodes + [True] * edges:
            keys = self.edge_types if of_edges else list(self.counts)
            for key, name, value, dim in self._attributes(of_edges):
                if dim == 0 and (rows := _bytes_of(value)) is not None:
                    _core.lend(form, of_edges, keys.index(key), rows)
                    lent[of_edges, key, name] = len(lent), value, value._version, rows

        def fill(drawn: Drawn, delivery: _core.Delivery) -> Any:
            out, gathered = self._outline(drawn), _core.by_type(delivery)[2]
            for of_edges, stores in enumerate((self._node_stores(out), self._edge_stores(out))):
                for key, name, value, dim in self._attributes(bool(of_edges)):
                    index = (drawn.edge if of_edges else drawn.node)[key]
                    at, was, version, _ = lent.get((bool(of_edges), key, name), _NOT_LENT)
                    # Rows are gathered ahead, and the script may have changed them since.
                    if was is value and was._version == version and len(gathered[at]) > 0:
                        rows = torch.from_numpy(gathered[at]).view(was.dtype)
                        stores[key][name] = rows.view(-1, *was.shape[1:])
                    else:
                        stores[key][name] = None if index is None else _picked(value, index, dim)
            return out

        return fill

    def _outline(self, drawn: Drawn) -> Any:
        """The subgraph, still with the attributes of the whole graph."""
        out = copy.copy(self.data)
        for key, store in self._node_stores(out).items():
            if "num_nodes" in store:
                store.num_nodes = len(drawn.node[key])
        for key, store in self._edge_stores(out).items():
            index = drawn.edge_index[key]
            if "edge_index" in store:
                store.edge_index = index.to(store.edge_index.device)
            if "adj_t" in store:
                values, chosen = self._values_of(key), drawn.edge[key]
                values = None if values is None or chosen is None else _picked(values, chosen, 0)
                targets, sources = (len(drawn.node[key and key[end]]) for end in (2, 0))
                index = index if values is None else index.to(values.device)
                store.adj_t = adjacency.matrix_of(index, values, targets, sources, store.adj_t)
        return out

    def _values_of(self, key: Key) -> Any:
        matrix = self._edge_stores(self.data)[key].adj_t
        in_order = isinstance(matrix, Tensor) and matrix.layout == torch.sparse_csr
        return matrix.values() if in_order else adjacency.edges_of(matrix)[1]


class InStores(InMemory):
    """Any `FeatureStore` and `GraphStore`. Their edges are fetched at once."""

    def __init__(self, stores: tuple[Any, Any], time_attr: str | None, custom_cls: Any) -> None:
        self._stores, self._custom_cls = stores, custom_cls
        features, edges = stores
        sizes = {attr.edge_type: attr.size for attr in edges.get_all_edge_attrs()}
        data = Data(num_nodes=max(sizes[None])) if None in sizes else HeteroData()
        sources, targets, _ = edges.coo()
        for key in sizes:
            ends = [sources[key], targets[key]] if key else [sources, targets]
            (data[key] if key else data).edge_index = torch.stack(ends)
        attributes = features.get_all_tensor_attrs()
        names = [attr.group_name for attr in attributes if isinstance(attr.group_name, str)]
        for name in dict.fromkeys([*names, *(end for key in sizes if key for end in key[::2])]):
            data[name].num_nodes = remote_backend_utils.size(features, edges, name)
        for attr in attributes:
            if attr.attr_name == time_attr:
                times = features.get_tensor(attr.group_name, time_attr, None)
                (data[attr.group_name] if attr.group_name else data)[time_attr] = times
        super().__init__(data, time_attr, None)

    def prepare(self, form: _core.Form, nodes: bool, edges: bool) -> Filler:
        def fill(drawn: Drawn, _: _core.Delivery) -> Any:
            rows, columns = ({k: v[end] for k, v in drawn.edge_index.items()} for end in (0, 1))
            parts = drawn.node, rows, columns, drawn.edge
            if self.typed:
                return utils.filter_custom_hetero_store(*self._stores, *parts, self._custom_cls)
            plain = (each[None] for each in parts)
            return utils.filter_custom_store(*self._stores, *plain, self._custom_cls)

        return fill
