"""A few paths of a graph, unrolled into trees that are small enough to run a model on whole."""

from typing import Any, NamedTuple

import numpy as np

from mqgnn import _core
from mqgnn.backends import Array
from mqgnn.examples import Listing
from mqgnn.graph import Graph
from mqgnn.options import Settings

_CANDIDATES = 64  # Of which the nodes with the most edges become roots.
_ROOTS = 2
_WIDTH = 6  # Nodes on each level, unless there are more types of edge.


class _Edge(NamedTuple):
    source: int
    target: int
    kind: int
    weight: float


class _Delivery:
    """Stands in for what the pipeline delivers: some rows, of which the first are the seeds."""

    def __init__(self, tree: "Miniature", rows: list[int], edges: list[_Edge], seeds: int) -> None:
        self._graph, self._names, self._seeds = tree.graph, tree.column_names, seeds
        self._ordinals = np.array([tree.ordinals[row] for row in rows])
        place = {row: at for at, row in enumerate(rows)}
        self._ends = [[place[e.source] for e in edges], [place[e.target] for e in edges]]
        self._edges, self._own_features = edges, tree.own_features
        self.own = self.everywhere = 1 if len(tree.seed_types) == 2 else seeds
        self.rows = rows

    def ordinals(self) -> Array:
        return self._ordinals

    def columns(self) -> dict[str, Array | list[bytes]]:
        graph, read = self._graph, {}
        for column in graph.info.columns:
            if column.name in self._names:
                ordinals = self._ordinals
                if column.node_type >= 0:
                    ordinals = ordinals[graph.type_of(ordinals) == column.node_type]
                read[column.name] = graph.core.read(column.name, ordinals)
        return read

    def edges(self) -> Array:
        return np.array(self._ends, np.int64)

    def edge_types(self) -> Array:
        return np.array([each.kind for each in self._edges], np.uint16)

    def edge_weights(self) -> Array:
        return np.array([each.weight for each in self._edges], np.float32)

    def edge_features(self) -> Array:
        return np.ones(len(self._edges) * self._graph.info.edge_feature_width, np.float32)

    def edge_times(self) -> Array:
        return np.zeros(len(self._edges))

    def reversed(self) -> Array:
        return np.zeros(len(self._edges), np.uint8)

    def times(self) -> Array:
        return np.ones(len(self.rows))

    def nodes_per_hop(self) -> list[int]:
        return [self._seeds, len(self.rows) - self._seeds]

    def edges_per_hop(self) -> list[int]:
        return [len(self._edges)]

    def examples(self) -> Array:
        return np.arange(self.own)

    def links(self) -> Array:
        return np.array([[0], [self._seeds - 1]])

    def relations(self) -> Array:
        return np.zeros(1, np.int64)

    def labels(self) -> Array:
        return np.zeros(0, np.int64)

    def shifts(self) -> Array:
        return np.zeros(0, np.float32)

    def own_features(self) -> Array:
        return np.zeros(self._own_features, np.float32)

    def targets(self) -> Array:
        return np.ones(1, np.float32)


class Miniature:
    """A row's children are some of its node's in-neighbours, so a node may have many rows.

    An edge back to a parent is there if the graph has it. Each root also has a stray copy, without
    edges, whose level is infinite.
    """

    def __init__(self, graph: Graph, seed_types: list[int], column_names: list[str]) -> None:
        self.graph, self.seed_types, self.column_names = graph, seed_types, column_names
        self.own_features = 0  # Of a pair.
        form = _core.Form()
        form.edge_weights = graph.info.weighted
        self._feed = _core.open_feed(graph.core, Settings({"fanout": [-1]}).core, form)
        self.ordinals: list[int] = []  # By row, as is `levels`.
        count = _ROOTS if len(seed_types) == 1 else 1
        self.roots = [node for index in seed_types for node in self._best_joined(index)[:count]]
        self.ordinals = 2 * self.roots
        self.levels = [0.0] * len(self.roots) + [np.inf] * len(self.roots)
        self.depth = 0
        self._parents: dict[int, int] = {}
        self._edges: list[_Edge] = []

    def _in_edges(self, ordinals: list[int]) -> list[_Edge]:
        """Between ordinals. Of a hub's, a few of each type, and those from the tree's nodes."""
        distinct = np.unique(ordinals)
        nodes = Listing(distinct).open(self.graph, shared=False)
        piece = self._feed.piece(nodes, 0, len(distinct), None)
        assert piece
        sources, targets = piece.ordinals()[piece.edges()]
        kinds = piece.edge_types() if len(self.graph.edge_types) > 1 else np.zeros_like(sources)
        weights = piece.edge_weights() if self.graph.info.weighted else np.ones(len(sources))
        places = np.arange(len(sources))
        starts = (np.diff(targets, prepend=-1) != 0) | (np.diff(kinds, prepend=-1) != 0)
        early = places - np.maximum.accumulate(places * starts) < _WIDTH
        kept = early | np.isin(sources, self.ordinals)
        fields = (each[kept].tolist() for each in (sources, targets, kinds, weights))
        return list(map(_Edge, *fields))

    def _best_joined(self, type_index: int) -> list[int]:
        about = self.graph.types[type_index]
        spaced = np.unique(np.linspace(0, about.count - 1, _CANDIDATES, dtype=int) + about.start)
        targets = [each.target for each in self._in_edges(spaced.tolist())]
        return sorted(spaced.tolist(), key=targets.count, reverse=True)

    def grow(self, depth: int) -> None:
        """Where no edge leads further, it stays shallower."""
        while self.depth < depth and self._add_level():
            self.depth += 1

    def _add_level(self) -> bool:
        rows = [row for row, level in enumerate(self.levels) if level == self.depth]
        found = self._in_edges([self.ordinals[row] for row in rows])
        offers: list[tuple[int, bool, _Edge]] = []
        for row in rows:
            own = [each for each in found if each.target == self.ordinals[row]]
            parent = self._parents.get(row, row)
            for at, edge in enumerate(own):
                back = edge.source == self.ordinals[parent]
                if back and parent != row:
                    self._edges.append(edge._replace(source=parent, target=row))
                offers.append((at, back, edge._replace(target=row)))
        offers.sort(key=lambda offer: (offer[1], offer[0]))
        by_kind = {edge.kind: edge for *_, edge in reversed(offers)}
        chosen = dict.fromkeys([*by_kind.values(), *(edge for *_, edge in offers)])
        for edge in list(chosen)[: max(_WIDTH, len(by_kind))]:
            self._parents[len(self.ordinals)] = edge.target
            self._edges.append(edge._replace(source=len(self.ordinals)))
            self.ordinals.append(edge.source)
            self.levels.append(self.depth + 1)
        return bool(offers)

    def seed_sets(self) -> list[list[int]]:
        """Rows to ask about: the roots, and some below them, which edges also leave."""
        types = self.graph.type_of(np.array(self.ordinals))
        below = [
            next((row for row in self._parents if types[row] == index), None)
            for index in self.seed_types
        ]
        rows = list(dict.fromkeys(row for row in below if row is not None))
        return [list(range(len(self.roots)))] + [rows] * (None not in below)

    def around(self, seeds: list[int], hops: int | None = None) -> Any:
        """What a sampler of all neighbours would deliver; without `hops`, everything."""
        rows, edges = list(seeds), self._edges
        if hops is None:
            rows += [row for row in range(len(self.ordinals)) if row not in seeds]
        else:
            edges = []
            for _ in range(hops):
                edges = [each for each in self._edges if each.target in rows]
                rows = list(dict.fromkeys(rows + [each.source for each in edges]))
        return _Delivery(self, rows, edges, len(seeds))
