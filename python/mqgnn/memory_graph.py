"""Makes a dataset of a graph that is in memory, by way of files that the partitioner reads."""

import csv
import json
import os
import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from mqgnn import _core, ranks
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.graph import LINK_COLUMNS, RESERVED_COLUMNS, EdgeData, EdgeKey, Graph
from mqgnn.options import GRAPH, Settings
from mqgnn.programs import run_partition

# Node data of these names is left out. The partitioner itself refuses the names of links.
_TAKEN = (RESERVED_COLUMNS - LINK_COLUMNS) | {"features", "n_id"}
_MOST_OPEN_FILES = 64
_SEEMS_TIME = re.compile(r"(edge_)?(t|ts|timestamps?|date|datetime|\w+_at)")


@dataclass
class Nodes:
    count: int
    data: dict[str, Any]
    texts: dict[str, Sequence[str]] = field(default_factory=dict)
    splits: dict[str, Array] = field(default_factory=dict)
    graphs: Array | None = None  # That of each, in a set of graphs.


@dataclass
class Edges:
    index: Array
    data: dict[str, Array]
    directed: bool
    is_relation: bool = False  # Whether links are held out of it and of all that are.

    def keys(self, sources: int, flipped: bool = False) -> Array:
        source, target = self.index[::-1] if flipped else self.index
        keys: Array = target.astype(np.int64) * sources + source
        return keys

    def time_name(self) -> str | None:
        return next((name for name in ("edge_time", "time") if name in self.data), None)

    def unstored(self) -> list[str]:
        """The data that a dataset has no place for."""
        if time := self.time_name():
            return [name for name in self.data if name not in (time, "edge_attr")]
        return [name for name, each in self.data.items() if name != "edge_weight" or each.ndim > 1]

    def differing_repeats(self, sources: int) -> list[str]:
        """Those of them in which repeated edges differ."""
        if not self.unstored():
            return []
        order = np.argsort(keys := self.keys(sources), kind="stable")
        again = np.flatnonzero(np.diff(keys[order]) == 0)
        first, second = order[again], order[again + 1]
        return [n for n in self.unstored() if (self.data[n][first] != self.data[n][second]).any()]


def _labels_in(y: Array, kind: str | None) -> tuple[Array, str] | None:
    """What tells the partitioner the kind of task. A batch gets `y` itself."""
    is_float, bits = y.dtype.kind == "f", bool(np.isin(y[y == y], (0, 1)).all())
    if y.ndim == 1 or y.shape[1:] == (1,):
        flat = y.reshape(-1).astype(np.uint8) if y.dtype == bool else y.reshape(-1)
        return flat, kind or ("number" if is_float and not bits else "class")
    if y.ndim == 2 and bits and kind != "number":
        return y, "several"
    return (y[:, 0], "number") if y.ndim == 2 and y.size > 0 and is_float else None


class _Files:
    """Writes the files, and collects the options that name them."""

    def __init__(self, folder: Path, several_types: bool, label_kind: str | None) -> None:
        self.folder, self.several_types, self.label_kind = folder, several_types, label_kind
        self.columns: dict[str, str] = {}

    def save(self, owner: str, name: str, array: Array) -> str:
        """The partitioner's messages call the array by its file."""
        file = self.folder / quote(f"{owner}.{name}.npy".lstrip("."), safe="")
        np.save(
            file, np.ascontiguousarray(array, array.dtype.newbyteorder("<")), allow_pickle=False
        )
        return str(file)

    def table(self, name: str, nodes: Nodes) -> dict[str, object]:
        file = self.folder / f"nodes-{name}.csv"
        with file.open("w", newline="", encoding="utf-8") as out:
            rows = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
            rows.writerow(["id", *nodes.texts])
            rows.writerows(zip(range(nodes.count), *nodes.texts.values(), strict=True))
        return {"file": str(file)} | {f"{name}-column": name for name in nodes.texts}

    def nodes(self, name: str, nodes: Nodes) -> dict[str, object]:
        keys: dict[str, object] = {}
        for column, array in nodes.data.items():
            rows = array.reshape(len(array), int(np.prod(array.shape[1:])))
            if column == "x" and array.dtype.kind == "f" and array.size > 0:
                keys["features"] = self.save(name, column, rows)
            elif array.size > 0:
                file = self.save(name, f"{column}.column", rows)
                self.columns[f"{name}.{column}" if self.several_types else column] = file
        if "y" in nodes.data and (labels := _labels_in(nodes.data["y"], self.label_kind)):
            keys |= {"labels": self.save(name, "y", labels[0]), "label-kind": labels[1]}
            keys |= {
                f"{split}-nodes": self.save(name, split, each)
                for split, each in nodes.splits.items()
            }
        if nodes.graphs is not None:
            keys["graph-ids"] = self.save(name, "graph", nodes.graphs)
        if nodes.texts or not (keys or name):
            return keys | self.table(name, nodes)
        return keys or {"count": nodes.count}

    def edges(self, name: str, edges: Edges) -> dict[str, object]:
        keys: dict[str, object] = {
            "file": self.save(name, "edge_index", edges.index.astype(np.int64, copy=False))
        }
        if time := edges.time_name():
            keys["edge-times"] = self.save(name, time, edges.data[time])
            if (features := edges.data.get("edge_attr")) is not None:
                keys["edge-features"] = self.save(name, "edge_attr", features)
        weights = edges.data.get("edge_weight")
        if weights is not None and weights.ndim == 1:
            keys["weights"] = self.save(name, "edge_weight", weights)
        return keys


def _check(nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges]) -> None:
    for own in nodes.values():
        for name in own.data.keys() & _TAKEN - own.texts.keys():
            _core.warn(f"the node data {name!r} is left out, as that name has a use; rename it")
        own.data = {name: to_numpy(each) for name, each in own.data.items() if name not in _TAKEN}
        for name, values in (own.data | own.texts).items():
            if len(values) != own.count:
                raise InputError(f"{name} has {len(values)} rows, for {own.count} nodes")
        for name, array in own.data.items():
            if array.dtype.kind not in "biuf":
                raise InputError(f"{name} holds {array.dtype}, and node data must be numbers")
    for (source, _, target), each in edges.items():
        index = each.index
        if index.ndim != 2 or len(index) != 2 or (index.size > 0 and index.dtype.kind not in "iu"):
            raise InputError(
                f"edge_index must be 2 x E integers; it is {index.shape} {index.dtype}"
            )
        for ends, name in zip(index, (source, target), strict=True):
            count = nodes[name].count if name in nodes else 0
            if (outside := ends[(ends < 0) | (ends >= count)]).size > 0:
                raise InputError(f"an edge has the {name or 'node'} {outside[0]}, among {count}")
        for name, array in each.data.items():
            if len(array) != index.shape[1]:
                raise InputError(f"{name} has {len(array)} rows, for {index.shape[1]} edges")
        if each.time_name() and (others := each.unstored()):
            raise InputError(
                f"edges with times keep only edge_attr, so {others[0]} would be lost; make it a "
                f"column of that, or rename {each.time_name()} to sample without regard to time"
            )
        for name in each.differing_repeats(nodes[source].count if source in nodes else 0):
            raise InputError(
                f"edges with the same ends differ in {name}, and that is looked up by the ends; "
                "merge them first, or give them edge types of their own"
            )


def _check_options(edges: dict[EdgeKey, Edges], options: dict[str, Any]) -> None:
    for name in options.keys() & {"directed", "columns", "schema"}:
        raise InputError(f"{name} follows from the graph itself; leave that option out")
    for each in edges.values():
        if options.get("self_loops") == "add" and each.unstored():
            raise InputError(f"added loops would have no {each.unstored()[0]}; add them yourself")
        for name in filter(_SEEMS_TIME.fullmatch, each.data if "link_split" in options else ()):
            raise InputError(
                f"{name} seems to hold times, and a random split would show the future; call it "
                "edge_time to split by time, or give it another name if it holds none"
            )
    if options.get("output"):
        _require_kept(edges)


def _require_kept(edges: dict[EdgeKey, Edges]) -> None:
    """Refuses edge data that a dataset on disk would lose."""
    for each in edges.values():
        if lost := each.unstored():
            raise InputError(
                f"a dataset stores only one weight for each edge, so {lost[0]} would be lost to "
                "other jobs; leave out output=, or that data"
            )


def _edge_names(edges: dict[EdgeKey, Edges]) -> dict[EdgeKey, str]:
    """A distinct name for each type: its relation's, with its ends if others have that too."""
    uses = Counter(name for _, name, _ in edges)
    return {key: key[1] if uses[key[1]] == 1 else "__".join(key) for key in edges}


def _digests(nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges]) -> dict[str, str]:
    """Of what an unseeded script is likely to draw differently on each rank."""
    arrays = {f"edges {name}": edges[key].index for key, name in _edge_names(edges).items()}
    for kind, own in nodes.items():
        named = own.splits | {name: own.data[name] for name in own.data.keys() & {"y"}}
        arrays |= {f"{kind} {name}": array for name, array in named.items()}
    return {
        f"digest of the {name.strip()}": _core.checksum(a.tobytes()) for name, a in arrays.items()
    }


def _pair_reverses(
    nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges], link_type: object
) -> list[EdgeKey]:
    """Makes links undirected that are listed both ways, so that both ways are held out together.

    Returns the types that are then left for the partitioner to add.
    """
    mirrored = []
    for key, own in edges.items():
        source, name, target = key
        reverse = key if source == target else (target, f"rev_{name}", source)
        if link_type not in (None, name, key) or reverse not in edges:
            continue
        sources = nodes[source].count
        ours, our_places = np.unique(own.keys(sources), return_index=True)
        theirs, their_places = np.unique(edges[reverse].keys(sources, True), return_index=True)
        one, other = (
            each.data.get("edge_weight", np.ones(each.index.shape[1]))[places]
            for each, places in ((own, our_places), (edges[reverse], their_places))
        )
        # Within a type, each direction keeps its own weights.
        if np.array_equal(ours, theirs) and (reverse == key or np.array_equal(one, other)):
            own.directed = False
            mirrored += [reverse] if reverse != key else []
    return mirrored


def _describe(
    folder: Path, nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges], options: dict[str, Any]
) -> dict[str, Any]:
    """Writes the files, and returns the options of `mqgnn partition`."""
    files = _Files(folder, len(nodes) > 1, options.pop("label_kind", None))
    usual = {"self_loops": "keep", "method": "auto" if "parts" in options else "range"}
    options = usual | ({} if "like" in options else {"standardize": False}) | options
    if "" in nodes:
        (only,) = edges.values()
        for role, keys in (("nodes", files.nodes("", nodes[""])), ("edges", files.edges("", only))):
            options |= {role if key == "file" else key: value for key, value in keys.items()}
        return options | {"directed": only.directed, "columns": files.columns or None}
    sections = {f"nodes.{json.dumps(name)}": files.nodes(name, own) for name, own in nodes.items()}
    for key, name in _edge_names(edges).items():
        own = edges[key]
        ends = {"source": key[0], "target": key[2], "directed": own.directed}
        ends |= {"relation": True} if own.is_relation else {}
        sections[f"edges.{json.dumps(name)}"] = files.edges(name, own) | ends
        if options.get("link_type") == key:
            options["link_type"] = name
    lines = []
    for title, keys in sections.items():
        lines += [f"[{title}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (folder / "schema.toml").write_text("\n".join(lines))
    return options | {"schema": folder / "schema.toml", "columns": files.columns or None}


def _attach(graph: Graph, nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges]) -> None:
    """Gives the graph what a dataset does not store."""
    for about in graph.types:
        about.shapes = {name: array.shape[1:] for name, array in nodes[about.name].data.items()}
        about.splits = {k: v.copy() for k, v in nodes[about.name].splits.items() if v.ndim == 1}
    for index, key in enumerate(graph.edge_types or [("", "", "")]):
        own = edges.get(key)
        if own is None or own.time_name():
            continue
        if not (own.unstored() or (own.data and not graph.info.weighted)):
            continue
        sources, count = nodes[key[0]].count, own.index.shape[1]
        keys = own.keys(sources)
        if not own.directed and key[0] == key[2]:
            keys = np.concatenate([keys, own.keys(sources, flipped=True)])
        order = np.argsort(keys, kind="stable")
        data = {n: own.data[n] for n in own.unstored()} if graph.info.weighted else own.data
        graph.edge_data[index] = EdgeData(keys[order], order % max(count, 1), sources, data)


def _keep_open(graph: Graph, folder: Path) -> None:
    """So that a service can still open it."""
    files = [each for each in folder.rglob("*") if each.is_file()]
    graph.unlinked = {}
    for file in files if len(files) <= _MOST_OPEN_FILES else ():
        graph.unlinked[str(file.relative_to(folder))] = opened = os.open(file, os.O_RDONLY)
        weakref.finalize(graph, os.close, opened)


def open_in_memory(
    nodes: dict[str, Nodes], edges: dict[EdgeKey, Edges], options: dict[str, Any]
) -> Graph:
    """A collective. Without an `output`, one rank on each host writes a folder that is removed once
    it is mapped."""
    opening = {name: options.pop(name) for name in GRAPH if name in options}
    settings = Settings(opening)
    ranks.join(settings["timeout"], settings["interface"] or "")
    ranks.agree("conversion of a graph")
    _check(nodes, edges)
    _check_options(edges, options)
    if ranks.world_size() > 1:
        ranks.agree("conversion of a graph", _digests(nodes, edges))
    if any(own.directed for own in edges.values()) and not options.keys() & {
        "merge_weights",
        "like",
    }:
        options.setdefault("repeats", "keep")
    held_out = "link_split" in options and not any(
        own.time_name() or own.is_relation for own in edges.values()
    )
    added = _pair_reverses(nodes, edges, options.get("link_type")) if held_out else []
    written = {key: own for key, own in edges.items() if key not in added}
    hosts = ranks.gather(os.uname().nodename)
    writer = 0 if options.get("output") else hosts.index(hosts[ranks.rank()])
    with tempfile.TemporaryDirectory(prefix="mqgnn-") as scratch:
        output = ranks.gather(os.fspath(options.get("output") or f"{scratch}/dataset"))[writer]

        def write() -> None:
            given = _describe(Path(scratch), nodes, written, options | {"output": output})
            run_partition(None, scratch, **given)

        ranks.on_ranks(ranks.rank() == writer, write)
        graph = Graph(output, **{"no_verify": True} | opening)
        if not options.get("output"):
            _keep_open(graph, Path(output))
        ranks.agree("mapping of a graph")
    _attach(graph, nodes, edges)
    return graph
