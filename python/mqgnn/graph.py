"""An open graph, in a dataset folder or on servers."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mqgnn import _core, ranks
from mqgnn.backends import Array, to_numpy
from mqgnn.errors import InputError
from mqgnn.options import GRAPH, Settings, require_known, text_of
from mqgnn.programs import PathLike

EdgeKey = tuple[str, str, str]
CLASS, SEVERAL, NUMBER = range(3)  # The kinds of label.
_UNKNOWN_LABEL = 2  # Among several.

LINK_COLUMNS = {"valid_links", "test_links", "valid_pairs", "test_pairs"}
_INTERNAL = {"ordinal", *LINK_COLUMNS}
# Names that a dataset has its own use for.
RESERVED_COLUMNS = {"id", "label", "text", "path", "graph", "file", "slots", *_INTERNAL}


@dataclass
class NodeType:
    """The nodes of one type. A graph without types has one, without a name."""

    name: str
    start: int  # The position of its first node among those of all types.
    count: int
    columns: dict[str, _core.Column]  # By their names in a batch.
    labels: _core.Column | None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # Of a row, where known.
    splits: dict[str, Array] = field(default_factory=dict)  # Masks or lists that a script gave.

    def usual_columns(self) -> dict[str, _core.Column]:
        """Those that a batch has without being asked."""
        named = self.columns.items()
        return {k: c for k, c in named if not c.ragged and k not in ("id", "label", "graph")}

    def values(self, name: str, read: Array | list[bytes]) -> Any:
        """A column as its users get it."""
        if isinstance(read, list):
            return read if name == "file" else [each.decode() for each in read]
        if name in self.shapes:
            return read.reshape(len(read), *self.shapes[name])
        if self.labels and self.columns[name].name == self.labels.name:
            if self.labels.label_kind == SEVERAL:
                return np.where(read == _UNKNOWN_LABEL, np.nan, read).astype(np.float32)
            return read.astype(np.int64 if self.labels.label_kind == CLASS else np.float32)
        return read


@dataclass
class EdgeData:
    """What a graph in memory has for each edge of one type."""

    keys: Array  # Ascending: the target times `sources`, plus the source.
    order: Array  # The edges that have them.
    sources: int
    arrays: dict[str, Array]

    def of(self, sources: Array, targets: Array) -> dict[str, Array]:
        ids = self.order[np.searchsorted(self.keys, targets * self.sources + sources)]
        return {"e_id": ids} | {name: array[ids] for name, array in self.arrays.items()}


def _fingerprint(folder: str) -> str | None:
    try:
        return str(json.loads((Path(folder) / "manifest.json").read_bytes())["fingerprint"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def relation_of(name: str, source: str, target: str) -> str:
    """Undoes what the converters do to a name that several edge types share."""
    if name.startswith(f"rev_{target}__") and name.endswith(f"__{source}"):
        return "rev_" + relation_of(name.removeprefix("rev_"), target, source)
    if name.startswith(f"{source}__") and name.endswith(f"__{target}"):
        return name.removeprefix(f"{source}__").removesuffix(f"__{target}")
    return name


def node_numbers(numbers: Array, count: int, noun: str = "node") -> Array:
    """Checks those of some among `count` nodes, and copies them."""
    if numbers.ndim != 1 or (numbers.size > 0 and numbers.dtype.kind not in "iu"):
        raise InputError(
            f"expected the numbers of nodes, or a mask of {count}; got {numbers.dtype} of shape "
            f"{numbers.shape}"
        )
    if (outside := numbers[(numbers < 0) | (numbers >= count)]).size > 0:
        raise InputError(f"there is no {noun} {outside[0]} among {count}")
    return numbers.astype(np.int64)


class Graph:
    """A dataset folder, or server addresses. Every rank must open it.

    Under `mqgnn launch`, its servers are used if `source` is left out or is their dataset. The
    options are `map`, `threads`, `memory`, `timeout`, `interface`, `key`, `server_key` and
    `no_verify`, as for `mqgnn train`.

    A node's number is its position in the input, within its type, and `read("id")` gives your own
    ids. A graph has `num_nodes`, `num_edges`, `num_features`, `num_classes`, `classes`,
    `node_types`, `edge_types` and `metadata()`.
    """

    def __init__(self, source: PathLike | Sequence[str] | None = None, **options: object) -> None:
        require_known(options, GRAPH, "Graph")
        launched = os.environ.get("MQGNN_SERVERS", "")
        self.source = launched if source is None else text_of(source)
        if not self.source:
            raise InputError("give a dataset folder or server addresses, or use `mqgnn launch`")
        self.settings = Settings(options, self.source)
        ranks.join(self.settings["timeout"], self.settings["interface"] or "")
        ranks.agree("Graph")
        self.address = self.source if "://" in self.source else os.path.abspath(self.source)
        self.core = self._open(launched if source is not None else "")
        self.info = self.core.info
        self.types = self._node_types()
        self.edge_types: list[EdgeKey] = [
            (source, relation_of(edges.name, source, target), target)
            for edges in self.info.edge_types
            for source, target in [(self.types[edges.source].name, self.types[edges.target].name)]
        ]
        # For one whose folder is gone: the descriptors of its files, unless they are too many.
        self.unlinked: dict[str, int] | None = None
        self.edge_data: dict[int, EdgeData] = {}
        # For one that a Loader or a Trainer has converted: raises if its source has changed.
        self.require_current: Callable[[], None] = lambda: None

    def _open(self, launched: str) -> _core.Graph:
        if launched and "://" not in self.source:
            # A host of the job need not have the folder.
            known = [each for each in ranks.gather(_fingerprint(self.source)) if each]
            served = _core.open_graph(Settings(self.settings.given, launched).core)
            if not known:
                _core.log(f"no rank has {self.source}, so the graph is that of {launched}")
            if served.info.fingerprint in known or not known:
                self.address = launched
                return served
        return _core.open_graph(self.settings.core)

    def _node_types(self) -> list[NodeType]:
        starts, types = self.info.type_starts, []
        for index, name in enumerate(self.info.node_types or [""]):
            own = {
                column.name.split(".")[-1]: column
                for column in self.info.columns
                if column.node_type in (-1, index) and column.name not in _INTERNAL
            }
            labels = own.get("label")
            for stored, usual in (("features", "x"), ("label", "y")):
                if stored in own and usual not in own:
                    own[usual] = own.pop(stored)
            count = starts[index + 1] - starts[index]
            types.append(NodeType(name, starts[index], count, own, labels))
        return types

    def __deepcopy__(self, _: object) -> "Graph":
        return self

    def __repr__(self) -> str:
        types = f", node_types={self.node_types}" if self.node_types else ""
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}{types})"

    @property
    def node_types(self) -> list[str]:
        """Empty for a graph without types, as is `edge_types`."""
        return self.info.node_types

    def metadata(self) -> tuple[list[str], list[EdgeKey]]:
        """As PyTorch Geometric's `to_hetero` takes it."""
        return self.node_types, self.edge_types

    @property
    def num_nodes(self) -> int:
        return sum(each.count for each in self.types)

    @property
    def num_edges(self) -> int:
        """As stored, so an undirected edge counts twice."""
        return self.info.edges

    @property
    def num_features(self) -> int:
        """Of the only type of node, or else of the labelled one."""
        columns = self.types[self.type_index(None)].columns
        return columns["x"].width if "x" in columns else 0

    @property
    def classes(self) -> list[str]:
        """The name of each of a model's outputs. Empty if the labels are numbers."""
        nodes = self.types[self.type_index(None)]
        names = nodes.labels.categories if nodes.labels else []
        if names and "label" in nodes.columns and all(name.isdigit() for name in names):
            return [str(number) for number in range(int(names[-1]) + 1)]  # `y` is the user's own.
        return names

    @property
    def num_classes(self) -> int:
        """The outputs that a model needs: 1 for a number, and 0 without labels."""
        return len(self.classes) or int(self.types[self.type_index(None)].labels is not None)

    def type_index(self, node_type: str | None) -> int:
        """That of a type's name; without one, that of the only type, or the only labelled one."""
        fitting = [index for index, each in enumerate(self.types) if each.name == node_type]
        if node_type is None:
            fitting = [
                i for i, each in enumerate(self.types) if each.labels or len(self.types) == 1
            ]
        if len(fitting) != 1:
            problem = f"has no node type {node_type!r}" if node_type else "needs a node type here"
            raise InputError(f"the graph {problem}; it has {', '.join(self.node_types) or 'none'}")
        return fitting[0]

    def type_of(self, ordinals: Array) -> Array:
        return np.searchsorted([each.start for each in self.types], ordinals, side="right") - 1

    def column(self, type_index: int, name: str) -> _core.Column:
        columns = self.types[type_index].columns
        if name not in columns:
            raise InputError(f"the nodes have no column {name!r}; they have {', '.join(columns)}")
        return columns[name]

    def ordinals(self, nodes: Any, type_index: int) -> Array:
        """The positions among all types of some numbers, of a mask, or without either, of all."""
        about = self.types[type_index]
        numbers = np.arange(about.count) if nodes is None else to_numpy(nodes)
        if numbers.dtype == bool and numbers.shape == (about.count,):
            numbers = np.flatnonzero(numbers)
        return node_numbers(numbers, about.count) + about.start

    def times(self, given: Any, count: int) -> Array:
        """One for each of so many examples, from one or from as many; none if none is given.

        They are numbers in the dataset's unit, texts in ISO 8601, or dates of Python or NumPy.
        """
        if given is None:
            return np.zeros(0)
        if not self.info.timed:
            raise InputError("the graph has no times, so nothing can be sampled as of one")
        values = to_numpy(given)
        if values.size != 1 and values.shape != (count,):
            raise InputError(f"expected one time or {count}, and got the shape {values.shape}")
        if values.dtype.kind == "f" and np.any(np.spacing(abs(values)) > 1) and values.itemsize < 8:
            raise InputError(f"times of {values.dtype} are rounded; give integers or float64")
        if values.dtype.kind not in "iuf":
            parsed = [_core.parse_time(self.core, str(each)) for each in values.ravel()]
            values = np.array(parsed)
        for extreme in (values.min(), values.max()) if values.size else ():
            _core.parse_time(self.core, str(extreme))  # Refuses a gap, or another unit.
        return np.broadcast_to(values.astype(np.float64).ravel(), count).copy()

    def read(self, column: str, nodes: Any = None, node_type: str | None = None) -> Any:
        """A column, such as `x`, `y`, `id` or `text`, of some nodes or of all."""
        index = self.type_index(node_type)
        read = self.core.read(self.column(index, column).name, self.ordinals(nodes, index))
        return self.types[index].values(column, read)
