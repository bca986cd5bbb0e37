"""Graphs from arrays, from PyTorch Geometric and from DGL."""

import copy
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError, require
from mqgnn.graph import EdgeKey, Graph
from mqgnn.memory_graph import Edges, Nodes, open_in_memory

_SPLITS = {"train": "train", "valid": "(?:val|valid|validation)", "test": "test"}
_SPLIT_NAME = "(?:idx_{0}|{0}(?:_(?:masks?|idx|index|indices|ids|nodes))?)"
_SPLIT_WORDS = {"train", "training", "val", "valid", "validation", "test", "split", "splits"}
_OF_NODES = {"x", "y", "pos", "batch", "text", "path"}


def _is_array(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0


def _require_constant(data: Mapping[str, Any]) -> None:
    for name, value in data.items():
        if getattr(value, "requires_grad", False):
            raise InputError(
                f"{name} requires a gradient, and a graph keeps only a copy of it; make it a "
                "weight of the model, which picks its rows by n_id, or detach it"
            )


def _nodes_from(data: Mapping[str, Any], count: int, whole: Mapping[str, Any]) -> Nodes:
    """`data` has a row for each node, and `whole` may have lists of a split's nodes too."""
    _require_constant(data)
    nodes = Nodes(count, {name: value for name, value in data.items() if _is_array(value)})
    nodes.texts = {name: data[name] for name in ("text", "path") if name in data}
    for split, word in _SPLITS.items():
        for name in [name for name in whole if re.fullmatch(_SPLIT_NAME.format(word), name)][:1]:
            nodes.splits[split] = to_numpy(whole[name])
    unread = [name for name in whole if _SPLIT_WORDS & set(name.lower().split("_"))]
    if unread and "y" in data and not nodes.splits:
        raise InputError(
            f"{unread[0]} may hold a split, and is not read; call the splits train_mask, val_mask "
            "and test_mask, or remove it to draw them at random"
        )
    return nodes


def from_arrays(
    edge_index: Any,
    features: Any = None,
    labels: Any = None,
    *,
    train: Any = None,
    valid: Any = None,
    test: Any = None,
    edge_weight: Any = None,
    num_nodes: int | None = None,
    node_data: Mapping[str, Any] | None = None,
    edge_data: Mapping[str, Any] | None = None,
    directed: bool = False,
    **options: Any,
) -> Graph:
    """A graph from arrays of any library, which every rank gives alike.

    `edge_index` is 2 x E, and gets reverse edges unless `directed`. A split is a mask or positions.
    Without any, node data such as `train_mask` gives it, or else it is random. `node_data` and
    `edge_data` are further arrays by name, or for `text` and `path` lists of strings. Edge data
    called `edge_time` or `time` gives the graph times. Features are not standardised. The other
    options are those of `Graph` and of `mqgnn partition`, such as `link_split`.

    The graph is a copy, which goes through a temporary folder on each host. With `output`, it is a
    dataset that servers can hold. What would be lost or changed is refused:

    - Edge data other than one weight, with `output`. Without it, such data stays in this process.
    - Edges with times and other data than `edge_attr`.
    - Repeated edges that differ in other data than a weight or a time. Give them edge types of
      their own.
    - A tensor that requires a gradient. Make it a weight of the model.
    - A name such as `my_train_set`, if no split is found.
    """
    data = {"x": features, "y": labels, **(node_data or {})}
    data = {name: value for name, value in data.items() if value is not None}
    _require_constant({**data, **(edge_data or {}), "edge_weight": edge_weight})
    arrays = {name: to_numpy(value) for name, value in data.items() if name not in ("text", "path")}
    by_edge = {name: to_numpy(value) for name, value in (edge_data or {}).items()}
    edges = Edges(to_numpy(edge_index), by_edge, directed)
    if edge_weight is not None:
        edges.data["edge_weight"] = to_numpy(edge_weight)
    if num_nodes is None:
        counts = [len(value) for value in (data | arrays).values()]
        num_nodes = counts[0] if counts else int(np.max(edges.index, initial=-1)) + 1
    given = {"train": train, "valid": valid, "test": test}
    splits = {split: each for split, each in given.items() if each is not None}
    nodes = _nodes_from(data | arrays, num_nodes, splits | arrays | splits)  # Those come first.
    return open_in_memory({"": nodes}, {("", "", ""): edges}, options)


def _by_relation(edges: Edges) -> dict[EdgeKey, Edges]:
    """An edge type for each value of `edge_type`, so that two nodes can have several relations."""
    if others := set(edges.unstored()) - {"edge_type"}:
        raise InputError(f"nodes with several relations cannot have {others.pop()}; use HeteroData")
    kinds = edges.data.pop("edge_type")
    return {
        ("node", str(kind), "node"): Edges(
            edges.index[:, kinds == kind],
            {n: a[kinds == kind] for n, a in edges.data.items()},
            True,
        )
        for kind in range(int(kinds.max()) + 1)
    }


def _require_plain_owners(data: Any, named: Collection[str]) -> None:
    """For a `Data` with as many nodes as edges."""
    for name, value in data.to_dict().items():
        split = any(re.fullmatch(_SPLIT_NAME.format(word), name) for word in _SPLITS.values())
        told = split or name in (*_OF_NODES, *named) or "edge" in name or "node" in name
        if not told and _is_array(value) and len(value) == data.num_nodes:
            raise InputError(
                f"there are as many nodes as edges, so {name} could be of either; list it in "
                "node_attrs or edge_attrs"
            )


def _as_facts(edges: Edges, nodes: int) -> dict[EdgeKey, Edges]:
    """The same, as relations to hold links out of. The partitioner adds their reverses."""
    relations, seen = _by_relation(edges), {}
    for key, own in relations.items():
        own.directed, own.is_relation = False, True
        seen[np.unique(own.keys(nodes)).tobytes()] = key[1]
    for key, own in relations.items():
        if seen.get(np.unique(own.keys(nodes, flipped=True)).tobytes(), key[1]) != key[1]:
            raise InputError(
                f"relation {key[1]} is the reverse of another, and would give its held-out links "
                "away; list each fact once, as the reverses are added"
            )
    return relations


def holds_graphs(given: Any) -> bool:
    """Whether it is a dataset or a list of PyTorch Geometric's graphs, or three of those."""
    if isinstance(given, str | bytes) or not hasattr(given, "__getitem__"):
        return False
    first = next(iter(given), None) if hasattr(given, "__len__") else None
    return hasattr(first, "edge_stores") or (first is not None and holds_graphs(first))


def _joined(graphs: Any) -> tuple[Any, Array]:
    """One `Data`, in which each node has its graph's label; and each node's graph."""
    peer = require("torch_geometric.data", "pyg")
    parts = [graphs] if hasattr(graphs[0], "edge_stores") else list(graphs)
    if len(parts) > 1 and len(parts) != len(_SPLITS):
        raise InputError("give one list of graphs, or three: to train, validate and test on")
    every = [each for part in parts for each in part]
    if any(hasattr(each, "edge_items") or not each.num_nodes for each in every):
        raise InputError("each graph of a set must be a Data with at least one node")
    whole = peer.Batch.from_data_list(every).to_dict()
    which = to_numpy(whole.pop("batch"))
    data = peer.Data(**{k: v for k, v in whole.items() if k != "ptr"} | {"num_nodes": len(which)})
    if data.y is not None and (len(data.y) != len(which) or len(which) == len(every)):
        data.y = (data.y if len(data.y) == len(every) else data.y.view(len(every), -1))[which]
    splits = np.repeat(np.arange(len(parts)), [len(part) for part in parts])[which]
    for at, name in enumerate(("train", "val", "test") if len(parts) > 1 else ()):
        data[f"{name}_mask"] = splits == at
    return data, which


def _with_edge_index(data: Any) -> Any:
    """In place of any `adj_t`, whose values become weights."""
    plain = copy.copy(data)
    for store in plain.edge_stores:
        if "adj_t" in store and "edge_index" not in store:
            store.edge_index, values = require("mqgnn.adjacency", "torch").edges_of(store.adj_t)
            if values is not None and not (values == 1).all():
                store["edge_weight" if values.ndim == 1 else "edge_attr"] = values
        store.pop("adj_t", None)
    return plain


def from_pyg(
    data: Any, *, edge_attrs: Collection[str] = (), node_attrs: Collection[str] = (), **options: Any
) -> Graph:
    """A graph from a `Data` or `HeteroData`, with its edges as they are.

    An `adj_t` gives the edges, and its values their weights. Masks or lists such as `train_mask` or
    `test_idx` give the splits, and other node data become columns. A dataset or list of `Data`
    becomes a set of graphs, and three of those its splits. The options and refusals are those of
    `from_arrays`. A loader or trainer that was given a `Data` stops if that changes.

    Where there are as many nodes as edges, and attributes' names do not tell which they follow,
    list all those of edges in `edge_attrs`, or else those of nodes in `node_attrs`.

    With `link_split` and `link_type="all"`, each value of `edge_type` is a relation whose links are
    held out. List each fact once. The reverses are added, so a batch's `edge_type` is 2r for
    relation r, and 2r + 1 for its reverse.
    """
    graphs = None
    if not hasattr(data, "edge_stores"):
        if not holds_graphs(data):
            raise InputError(f"from_pyg takes a Data or HeteroData, and got {type(data).__name__}")
        data, graphs = _joined(data)
    data = _with_edge_index(data)
    typed = hasattr(data, "edge_items")
    if not (typed or edge_attrs) and "edge_index" in data and data.num_nodes == data.num_edges:
        _require_plain_owners(data, node_attrs)
    nodes, edges = {}, {}
    for key, store in data.edge_items() if typed else [(("", "", ""), data.edge_stores[0])]:
        if "edge_index" not in store:
            raise InputError("the graph has no edge_index or adj_t")
        if "edge_label_index" in store and "link_split" in options:
            raise InputError(
                "the graph has links of its own to predict, in edge_label_index; give link_split "
                "the graph with all of its edges instead"
            )
        names = [name for name in store if name in edge_attrs or store.is_edge_attr(name)]
        _require_constant({name: store[name] for name in names})
        own = {
            name: to_numpy(store[name])
            for name in names
            if _is_array(store[name]) and not name.endswith("index") and name not in node_attrs
        }
        edges[key] = Edges(to_numpy(store.edge_index), own, directed=True)
    for key, store in data.node_items() if typed else [("", data.node_stores[0])]:
        if store.num_nodes is None:
            raise InputError(f"the number of {key or 'the'} nodes is unknown; set num_nodes")
        names = [name for name in store if name not in edge_attrs and store.is_node_attr(name)]
        names += [name for name in node_attrs if name in store]
        nodes[key] = _nodes_from({name: store[name] for name in names}, store.num_nodes, store)
    has_kinds = not typed and "edge_type" in edges["", "", ""].data
    if graphs is not None:
        nodes[""].graphs = graphs
    if options.get("link_type") == "all" and has_kinds:
        del options["link_type"]
        nodes, edges = {"node": nodes[""]}, _as_facts(edges["", "", ""], nodes[""].count)
    elif has_kinds and (
        options.get("output") or "edge_type" in edges["", "", ""].differing_repeats(nodes[""].count)
    ):
        nodes, edges = {"node": nodes[""]}, _by_relation(edges["", "", ""])
    return open_in_memory(nodes, edges, options)


def from_dgl(graph: Any, **options: Any) -> Graph:
    """A graph from a `DGLGraph`, with its edges as they are.

    The node data `feat` and `label` become `x` and `y`, and the edge data `weight` becomes
    `edge_weight`. The options are as for `from_arrays`.
    """
    if not hasattr(graph, "canonical_etypes"):
        raise InputError(f"from_dgl takes a DGLGraph, and got {type(graph).__name__}")
    usual = {"feat": "x", "features": "x", "label": "y", "labels": "y"}
    typed = graph.ntypes != ["_N"]
    nodes, edges = {}, {}
    for name in graph.ntypes:
        data = {usual.get(key, key): value for key, value in graph.nodes[name].data.items()}
        nodes[name if typed else ""] = _nodes_from(data, graph.num_nodes(name), data)
    for key in graph.canonical_etypes:
        _require_constant(graph.edges[key].data)
        own = {
            "edge_weight" if name == "weight" else name: to_numpy(value)
            for name, value in graph.edges[key].data.items()
        }
        index = np.stack([to_numpy(ends) for ends in graph.edges(etype=key)])
        edges[key if typed else ("", "", "")] = Edges(index, own, directed=True)
    return open_in_memory(nodes, edges, options)
