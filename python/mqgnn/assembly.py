"""Turns what the pipeline delivers into a batch of the form and the library that a model takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mqgnn import _core
from mqgnn.backends import Array, Backend, backend_named
from mqgnn.batch import Batch, Block, GpuRows, Store
from mqgnn.errors import InputError, require
from mqgnn.graph import Graph
from mqgnn.options import Settings

if TYPE_CHECKING:
    import torch

    from mqgnn.gpus import Gpu

FORMS = ("subgraph", "blocks", "dgl", "dgl-graph")


@dataclass
class Form:
    name: str = "subgraph"
    columns: Sequence[str] = ()  # Beside the numeric ones.
    seed_labels: bool = False  # Whether `y` covers only the seeds.
    rule: _core.Rule | None = None  # This and the next are as in the core's Form.
    in_place: bool = False
    pad: bool = False
    graphs: bool = False  # Whether the seeds are the nodes of whole graphs.
    by_edge_type: bool = True  # Whether one type of node gets a store for each type of edge too.

    @property
    def layered(self) -> bool:
        return self.name in ("blocks", "dgl")


class _Rows:
    """Where each row of a batch lies among those of its type."""

    def __init__(self, graph: Graph, ordinals: Array, times: Array) -> None:
        self.times = times
        self.single = len(graph.types) == 1
        self.numbers = ordinals
        if self.single:
            return
        starts = np.array([each.start for each in graph.types])
        self.types = graph.type_of(ordinals)
        self.numbers = ordinals - starts[self.types]
        self.places = np.empty_like(ordinals)
        for index in range(len(starts)):
            chosen = self.types == index
            self.places[chosen] = np.arange(np.count_nonzero(chosen))

    def of_type(self, index: int, values: Any) -> Any:
        if self.single:
            return values
        chosen = np.flatnonzero(self.types[: len(values)] == index)
        return [values[row] for row in chosen] if isinstance(values, list) else values[chosen]

    def count(self, index: int, first: int) -> int:
        return first if self.single else int(np.count_nonzero(self.types[:first] == index))

    def within(self, rows: Array) -> Array:
        return rows if self.single else self.places[rows]


class Assembler:
    """A feed of batches, and what turns its deliveries into them.

    `seed_types` are the type of the seeds, or those of a link's two ends. With a `device`, the
    batches are of PyTorch, and on that device.
    """

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        form: Form,
        seed_types: list[int],
        backend: str | Backend = "torch",
        device: "torch.device | None" = None,
    ) -> None:
        if form.name not in FORMS:
            raise InputError(f"the form is {form.name!r}; expected one of {', '.join(FORMS)}")
        if len(graph.types) > 1 and form.name == "blocks":
            raise InputError("blocks have one type of node; take the form subgraph or dgl")
        if form.pad and (form.name != "subgraph" or graph.node_types or len(seed_types) > 1):
            raise InputError("pad is for subgraphs around nodes, in a graph without types")
        if form.in_place and graph.column(0, "x").name != "features":
            raise InputError("only features of floating point can be read in place")
        for name in form.columns:
            if not any(name in each.columns for each in graph.types):
                graph.column(seed_types[0], name)
        self.graph, self.form, self.seed_types = graph, form, seed_types
        self.backend, self.device = backend_named(backend), device
        self.gpu: Gpu | None = None  # If it makes the batches.
        if device is not None and form.name in ("subgraph", "blocks") and not form.pad:
            self.gpu = require("mqgnn.gpus", "torch").gpu_of(device)
        core = self._core_form()
        self.column_names = core.columns + core.seed_columns
        self.feed = _core.open_feed(graph.core, settings.core, core)

    def _wanted(self, index: int) -> Iterator[tuple[str, _core.Column]]:
        about = self.graph.types[index]
        asked = {*about.usual_columns(), *self.form.columns}
        for name, column in about.columns.items():
            if name in asked and not (self.form.in_place and name == "x"):
                yield name, column

    def _core_form(self) -> _core.Form:
        core, form = _core.Form(), self.form
        core.blocks, core.in_place = form.layered, form.in_place
        if form.rule is not None:
            core.rule = form.rule
        if self.gpu:
            core.gpu = self.gpu.core
        core.source_degrees = form.name == "blocks" and form.rule in (None, _core.Rule.SYMMETRIC)
        core.edge_weights = self.graph.info.weighted
        wanted = [pair for index in range(len(self.graph.types)) for pair in self._wanted(index)]
        of_seeds = {column.name for name, column in wanted if name == "y" and form.seed_labels}
        core.seed_columns = sorted(of_seeds)
        core.columns = sorted({column.name for _, column in wanted} - of_seeds)
        return core

    def __call__(self, delivery: _core.Delivery) -> Batch:
        graph, rows = self.graph, _Rows(self.graph, delivery.ordinals(), delivery.times())
        share = delivery.own / max(delivery.everywhere, 1)
        batch = Batch(delivery, batch_size=delivery.own, share=share)
        nodes = self._nodes(delivery, rows)
        index = None if self.form.layered else self._edge_index(delivery)
        apart = self.form.by_edge_type or not rows.single
        edges = [] if self.form.layered or not apart else self._by_type(delivery, index, rows)
        if graph.node_types:
            batch.stores.update(zip(graph.node_types, nodes, strict=True))
            batch.stores.update(zip(graph.edge_types, edges, strict=False))
        if rows.single:
            vars(batch).update(vars(nodes[0]) | vars(batch))
            if not self.form.layered:
                whole = edges[0] if len(edges) == 1 else self._edges(delivery, index, rows)
                vars(batch).update(vars(whole))
        self._examples(batch, nodes, rows)
        if self.form.pad:
            _pad(batch, edges[0].keys())
        if self.form.name == "blocks":
            batch.blocks = [self._block(layer, rows) for layer in delivery.layers()]
        if self.form.in_place and self.gpu:
            batch.x = GpuRows(self.gpu, delivery, graph.column(0, "x").width)
        elif self.form.in_place:
            batch.x = _core.rows_of_batch(delivery)
        elif self.gpu:
            delivery.leave_gpu()
        batch.apply(self._converted)
        if self.form.name == "dgl":
            batch.blocks = self._dgl_blocks(delivery, nodes, rows)
        if self.form.name == "dgl-graph":
            batch.graph = self._dgl(edges, [each.num_nodes for each in nodes], None, nodes)
        return batch if self.device is None else batch.to(self.device)

    @property
    def _edges_stay(self) -> bool:
        """Whether those of a GPU need no work on the host."""
        return len(self.graph.types) == 1 and not (self.graph.edge_types or self.graph.edge_data)

    def _edge_index(self, delivery: _core.Delivery) -> Any:
        if self.gpu and delivery.edges_on_gpu and self._edges_stay:
            return self.gpu.core.edges_of_batch(delivery).clone()
        return delivery.edges()

    def _columns(self, delivery: _core.Delivery) -> dict[str, Any]:
        read: dict[str, Any] = delivery.columns()
        if self.gpu:
            for name, shape in delivery.features_on_gpu().items():
                read[name] = self.gpu.features(delivery, name, shape)
        return read

    def _nodes(self, delivery: _core.Delivery, rows: _Rows) -> list[Store]:
        read, stores = self._columns(delivery), []
        for index, about in enumerate(self.graph.types):
            store = Store(n_id=rows.of_type(index, rows.numbers))
            store.num_nodes = len(store.n_id)
            if self.graph.info.timed:
                store.as_of = rows.of_type(index, rows.times[: len(rows.numbers)])
            for name, column in self._wanted(index):
                values = about.values(name, read[column.name])
                setattr(
                    store, name, rows.of_type(index, values) if column.node_type < 0 else values
                )
            if not self.form.layered:
                ends = [rows.count(index, int(end)) for end in np.cumsum(delivery.nodes_per_hop())]
                store.num_sampled_nodes = np.diff(ends, prepend=0).tolist()
            stores.append(store)
        return stores

    def _edges(
        self,
        source: _core.Delivery | _core.Layer,
        index: Any,
        rows: _Rows,
        kind: int | None = None,
    ) -> Store:
        """Those of one type, or all."""
        several = len(self.graph.edge_types) > 1
        chosen = source.edge_types() == kind if several and kind is not None else slice(None)
        index = index[:, chosen]
        ends = np.ascontiguousarray(rows.within(index)) if isinstance(index, np.ndarray) else index
        store = Store(edge_index=ends, num_edges=index.shape[1])
        if self.graph.info.weighted:
            store.edge_weight = source.edge_weights()[chosen]
        if width := self.graph.info.edge_feature_width:
            store.edge_attr = source.edge_features().reshape(-1, width)[chosen]
        if self.graph.info.timed:
            store.edge_time = source.edge_times()[chosen]
            ages = rows.times[index[1]] - store.edge_time
            store.edge_age = np.nan_to_num(ages, posinf=0).astype(np.float32)
            store.edge_reversed = source.reversed()[chosen].astype(bool)
        if self.graph.edge_types and kind is None:
            store.edge_type = (source.edge_types() if several else 0 * index[0]).astype(np.int64)
        data = self.graph.edge_data.get(kind or 0)
        if data and not self.form.in_place and (kind is not None or not several):
            vars(store).update(data.of(*rows.numbers[index]))
        if not isinstance(source, _core.Layer):
            ends = np.cumsum(source.edges_per_hop())
            if not isinstance(chosen, slice):
                ends = np.concatenate([[0], np.cumsum(chosen)])[ends]
            store.num_sampled_edges = np.diff(ends, prepend=0).tolist()
        return store

    def _by_type(
        self, source: _core.Delivery | _core.Layer, index: Any, rows: _Rows
    ) -> list[Store]:
        if len(self.graph.edge_types) < 2:
            return [self._edges(source, index, rows)]
        return [
            self._edges(source, index, rows, kind) for kind in range(len(self.graph.edge_types))
        ]

    def _converted(self, value: Any) -> Any:
        return self.backend(value) if isinstance(value, np.ndarray) else value

    def _examples(self, batch: Batch, nodes: list[Store], rows: _Rows) -> None:
        delivery = batch.delivery
        if self.form.graphs:
            return self._graphs(batch)
        if len(self.seed_types) == 1:
            seeds = nodes[self.seed_types[0]]
            seeds.batch_size = delivery.own
            batch.input_id = seeds.input_id = delivery.examples()
            if not rows.single:
                shared = seeds.keys() if self.form.seed_labels else ()
                vars(batch).update({name: seeds[name] for name in shared})
            return
        pairs = self._pairs(delivery, rows)
        vars(batch).update(pairs)
        ends = tuple(self.graph.types[index].name for index in self.seed_types)
        for key, store in batch.stores.items():
            if key[::2] == ends:
                vars(store).update(pairs)
        batch.input_id = delivery.examples()

    def _graphs(self, batch: Batch) -> None:
        delivery, starts = batch.delivery, batch.delivery.members()
        if starts[-1] < batch.num_nodes:
            raise InputError("an edge joins two graphs, so neither can be taken whole")
        batch.batch = np.repeat(np.arange(delivery.own), np.diff(starts))
        batch.ptr, batch.num_graphs, batch.input_id = starts, delivery.own, delivery.examples()
        if "label" in self.graph.types[0].columns:  # Each node has its graph's `y`.
            batch.y = batch.y[starts[:-1]]
        else:
            batch.y = _labels_of(delivery)

    def _pairs(self, delivery: _core.Delivery, rows: _Rows) -> dict[str, Array]:
        links, own = delivery.links(), delivery.own
        pairs = {"edge_label_index": rows.within(links), "edge_label": _labels_of(delivery)}
        if len(relations := delivery.relations()):
            pairs["edge_label_type"] = relations
        if self.graph.info.timed:
            pairs["edge_label_time"] = rows.times[links[0]]
        if len(shifts := delivery.shifts()):
            pairs["edge_label_shift"] = shifts
        if len(features := delivery.own_features()):
            pairs["edge_label_attr"] = features.reshape(own, -1)
        return pairs

    def _block(self, layer: _core.Layer, rows: _Rows) -> Block:
        block = Block(layer, lambda array: array, self.gpu if self._edges_stay else None)
        info = self.graph.info
        has_columns = info.weighted or info.timed or info.edge_feature_width
        if has_columns or self.graph.edge_types or self.graph.edge_data:
            vars(block).update(vars(self._edges(layer, block.edge_index, rows)))
        return block

    def _dgl_blocks(self, delivery: _core.Delivery, nodes: list[Store], rows: _Rows) -> list[Any]:
        blocks = []
        for layer in delivery.layers():
            block = Block(layer, lambda array: array)
            sources, targets = ([rows.count(i, n) for i in range(len(nodes))] for n in block.size)
            edges = self._by_type(layer, block.edge_index, rows)
            blocks.append(self._dgl(edges, sources, targets, nodes))
        return blocks

    def _dgl(
        self, edges: list[Store], sources: list[int], targets: list[int] | None, nodes: list[Store]
    ) -> Any:
        """A block, or without `targets` a graph."""
        dgl = require("dgl", "dgl")
        names = self.graph.node_types or ["_N"]
        keys = self.graph.edge_types or [("_N", "_E", "_N")]
        tensor = self._converted
        ends = {key: tuple(tensor(own.edge_index)) for key, own in zip(keys, edges, strict=True)}
        counts = [dict(zip(names, each, strict=True)) for each in (sources, targets) if each]
        made = dgl.create_block(ends, *counts) if targets else dgl.heterograph(ends, *counts)
        for key, own in zip(keys, edges, strict=True):
            for name in set(own.keys()) - {"edge_index", "num_edges", "num_sampled_edges"}:
                if name.startswith("edge_label"):
                    continue
                made.edges[key].data[_DGL_NAMES.get(name, name)] = tensor(own[name])
        for side, sizes in zip((made.srcnodes, made.dstnodes), counts, strict=False):
            for (kind, count), own in zip(sizes.items(), nodes, strict=True):
                for name in set(own.keys()) - {"input_id"}:
                    if hasattr(own[name], "shape") and len(own[name]) >= count:
                        side[kind].data[_DGL_NAMES.get(name, name)] = tensor(own[name])[:count]
        return made


def _labels_of(delivery: _core.Delivery) -> Array:
    labels = delivery.labels() if len(delivery.labels()) else delivery.targets()
    return labels.reshape(delivery.own, -1) if len(labels) > delivery.own else labels


_DGL_NAMES = {"x": "feat", "y": "label", "n_id": "_ID", "e_id": "_ID", "edge_weight": "weight"}


def _pad(batch: Batch, by_edge: list[str]) -> None:
    """Rounds the numbers of nodes and edges up to powers of two, so that a compiler meets few
    shapes. The added edges are loops on the last added node."""
    nodes, edges = 1 << int(batch.num_nodes).bit_length(), 1 << int(batch.num_edges).bit_length()

    def padded(array: Array, rows: int) -> Array:
        return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))

    for name in set(batch.keys()) - {"edge_index", "input_id"}:
        if isinstance(batch[name], np.ndarray):
            setattr(batch, name, padded(batch[name], edges if name in by_edge else nodes))
    added = [(0, 0), (0, edges - batch.num_edges)]
    batch.edge_index = np.pad(batch.edge_index, added, constant_values=nodes - 1)
    batch.seed_mask = np.arange(nodes) < batch.batch_size
