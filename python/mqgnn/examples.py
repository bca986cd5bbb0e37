"""Sets of examples: nodes, pairs or whole graphs, as the core goes through them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mqgnn import _core, ranks
from mqgnn.backends import Array
from mqgnn.errors import InputError
from mqgnn.graph import Graph

SPLITS = ("train", "valid", "test")


def split_index(split: str) -> int:
    name = "valid" if split in ("val", "validation") else split
    if name not in SPLITS:
        raise InputError(f"the split is {split!r}; expected train, valid or test")
    return SPLITS.index(name)


def _none() -> Array:
    return np.zeros(0)


@dataclass
class Listing:
    """Examples by their nodes' ordinals. Each further array has a row for each, or is empty."""

    ordinals: Array  # One for each node, a row of two for each pair, or each graph's in turn.
    ends: Array = field(default_factory=_none)  # For graphs: where each one's ordinals end.
    times: Array = field(default_factory=_none)
    targets: Array = field(default_factory=_none)
    features: Array = field(default_factory=_none)
    relations: Array = field(default_factory=_none)

    def __len__(self) -> int:
        return len(self.ends) or len(self.ordinals)

    def naming_nodes(self) -> Array:
        """The ordinals that have each example's id and label: its own, or one of a graph's."""
        return self.ordinals[self.ends - 1] if len(self.ends) else self.ordinals

    def pick(self, chosen: Array) -> "Listing":
        names = ("times", "targets", "features", "relations")
        rows = {name: vars(self)[name][chosen] for name in names if vars(self)[name].size}
        if not len(self.ends):
            return replace(self, ordinals=self.ordinals[chosen], **rows)
        sizes = np.diff(self.ends, prepend=0)[chosen]
        members = np.arange(sizes.sum()) + np.repeat(self.ends[chosen] - sizes.cumsum(), sizes)
        return replace(self, ordinals=self.ordinals[members], ends=sizes.cumsum(), **rows)

    def distinct(self) -> tuple["Listing", Array]:
        """Each node or graph once, as a batch without times needs it; and the place of each."""
        if self.ordinals.ndim == 2 or self.times.size:
            return self, np.arange(len(self))
        _, first, places = np.unique(self.naming_nodes(), return_index=True, return_inverse=True)
        return self.pick(first), places

    def open(
        self,
        graph: Graph,
        batch_size: int = 1,
        *,
        shared: bool = True,
        negatives: int = 0,
        own_times: bool = False,
    ) -> _core.Examples:
        """If they are `shared`, all ranks list the same, and each gets some.

        Nodes that are listed without times are as of their `own_times`, or after all events.
        """
        core = _core.ExampleList()
        core.pairs, core.negatives = self.ordinals.ndim == 2, negatives
        core.batch_size, core.shared, core.own_times = batch_size, shared, own_times
        for fill, values, dtype in (
            (core.set_ordinals, self.ordinals, np.int64),
            (core.set_ends, self.ends, np.int64),
            (core.set_times, self.times, np.float64),
            (core.set_targets, self.targets, np.float32),
            (core.set_features, self.features, np.float32),
            (core.set_relations, self.relations, np.int64),
        ):
            fill(np.ascontiguousarray(values, dtype).reshape(-1))
        return _core.listed(graph.core, core)

    def require_same_on_all_ranks(self, call: str) -> None:
        content = b"".join(each.tobytes() for each in vars(self).values())
        ranks.agree(call, {"digest of the nodes": _core.checksum(content)})


def own_listing(graph: Graph, examples: _core.Examples, pairs: bool = False) -> Listing:
    """This rank's share, with their labels as `targets`."""
    return _own(graph, examples, pairs)[1]


def _own(graph: Graph, examples: _core.Examples, pairs: bool) -> tuple[Array, Listing]:
    indices, ordinals, starts, classes, targets, times, features = _core.contents(
        graph.core, examples
    )

    def rows(values: Array) -> Array:
        return values.reshape(len(indices), -1) if values.size else values

    ends = _none() if pairs else starts[1:]
    labels = rows(classes if classes.size else targets)
    members = ordinals.reshape(-1, 2) if pairs else ordinals
    return indices, Listing(members, ends, times, labels, rows(features))


def whole_listing(graph: Graph, examples: _core.Examples, pairs: bool = False) -> Listing:
    """A collective: those of all ranks, in their order."""
    indices, own = _own(graph, examples, pairs)
    arrays = vars(own) | {"ends": np.diff(own.ends, prepend=0), "indices": indices}
    whole = {name: ranks.join_arrays(each) for name, each in arrays.items()}
    order = np.argsort(whole.pop("indices"))
    return Listing(**whole | {"ends": whole["ends"].cumsum()}).pick(order)


def node_listing(graph: Graph, nodes: Any, type_index: int, time: Any = None) -> Listing:
    """`nodes` are numbers, a mask, or None for all."""
    ordinals = graph.ordinals(nodes, type_index)
    return Listing(ordinals, times=graph.times(time, len(ordinals)))


def node_examples(
    graph: Graph, nodes: Any, type_index: int, batch_size: int, time: Any = None
) -> _core.Examples:
    """A collective. `nodes` may also be a split's name."""
    if isinstance(nodes, str):
        if time is not None:
            raise InputError("a split's examples have times of their own")
        split = split_index(nodes)
        if graph.types[type_index].labels is None:
            raise InputError("the nodes have no labels, and so no splits; give their numbers")
        return _core.split_nodes(graph.core, type_index, split, batch_size)
    listing = node_listing(graph, nodes, type_index, time)
    listing.require_same_on_all_ranks("list of nodes")
    distinct, uses = np.unique(listing.ordinals, return_counts=True)
    if len(distinct) < len(listing) and not graph.info.timed:
        twice = distinct[uses > 1][0] - graph.types[type_index].start
        raise InputError(f"node {twice} is listed twice")
    return listing.open(graph, batch_size, own_times=graph.types[type_index].labels is not None)
