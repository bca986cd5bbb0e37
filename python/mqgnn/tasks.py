"""What a Trainer learns: the examples of each split, their labels and their graph."""

import numpy as np

from mqgnn import _core
from mqgnn.backends import Array
from mqgnn.errors import InputError
from mqgnn.examples import Listing, node_examples, own_listing, split_index
from mqgnn.graph import CLASS, NUMBER, SEVERAL, Graph
from mqgnn.options import Settings

_OWN_LINK_DATA = ("edge_label", "train_mask", "val_mask", "test_mask")


class Task:
    """One of a graph's own. Making it is a collective."""

    seed_types: list[int]  # That of the seeds, or those of a pair's ends.
    metric: str
    description: str
    relations: list[str]  # Of the links, if they have any.
    label_kind: int
    label_width: int
    classes: list[str]
    stored_as_places: bool  # Whether a class is its place among those, and not the user's number.
    own_features = 0  # Of an edge that is to be labelled.
    digest = ""  # Of what the graph's identity leaves out.

    def __init__(self, graph: Graph, settings: Settings, own_loss: bool) -> None:
        self.graph, self.name = graph, settings["task"]
        self._batch_size, self._examples = settings["batch_size"], dict[int, _core.Examples]()
        self._open(settings, own_loss)

    def _open(self, settings: Settings, own_loss: bool) -> None:
        graph = self.graph
        if self.name == "link":
            _require_held_out_links(graph)
        self._core = core = _core.open_task(graph.core, settings.core, own_loss)
        self.seed_types, self.metric = core.seed_types, core.metric
        self.description = core.description
        self.relations = graph.info.relations if self.name == "link" else []
        if self.relations and len(graph.types) > 1:
            raise InputError("links with relations need one type of node here; use `mqgnn train`")
        about = graph.types[self.seed_types[0]]
        labels = None if self.pairs else about.labels
        if self.name == "edge":
            (labels,) = (each for each in graph.info.edge_columns if each.name == "label")
            self.own_features = core.own_features
        self.label_kind = labels.label_kind if labels else SEVERAL
        self.classes = labels.categories if labels else []
        self.stored_as_places = self.pairs or "label" not in about.columns
        self.label_width = labels.width if labels else 1
        if not self.stored_as_places:
            self.label_width = about.columns["y"].width

    @property
    def pairs(self) -> bool:
        return len(self.seed_types) == 2

    def graph_of(self, split: str) -> Graph:
        return self.graph

    def require_metric(self, name: str, kind: int) -> None:
        self._core.require_metric(name, kind)

    def examples(self, split: str) -> _core.Examples:
        """A collective the first time."""
        index = split_index(split)
        if index not in self._examples:
            self._examples[index] = self._load(split)
        return self._examples[index]

    def held_out_links(self, split: str, metric: str) -> _core.Examples:
        """With as many negatives as that metric takes. A collective."""
        if metric == self.metric:
            return self.examples(split)
        return self._core.held_out_links(split_index(split), metric)

    def _load(self, split: str) -> _core.Examples:
        index = split_index(split)
        if self.name == "link":
            return self._core.held_out_links(index, self.metric) if index else self._core.training()
        if self.name == "node":
            return node_examples(self.graph, split, self.seed_types[0], self._batch_size)
        load = _core.split_edges if self.name == "edge" else _core.split_graphs
        return load(self.graph.core, index, self._batch_size)

    def own_labels(self, split: str) -> Array:
        """A row for each of this rank's examples."""
        own = own_listing(self.graph_of(split), self.examples(split), self.pairs)
        labels = own.targets
        if not self.stored_as_places:
            about = self.graph.types[self.seed_types[0]]
            labels = self.graph.read("y", own.naming_nodes() - about.start, about.name or None)
        return labels.reshape(len(own), self.label_width).astype(np.float32)

    @property
    def link_baseline_name(self) -> str:
        return "the latest contact" if self.graph.info.timed else "popularity"

    def link_baseline(self, split: str, metric: str) -> float:
        """A collective."""
        return self._core.link_baseline(split_index(split))

    def require_numbers(self) -> None:
        """Of labels that were stored as classes."""
        name = self.graph.types[self.seed_types[0]].name or None
        if (
            self.classes != [str(place) for place in range(len(self.classes))]
            if self.stored_as_places
            else self.graph.read("y", None, name).min() < 0
        ):
            raise InputError(
                "the model predicts a number, and the labels were read as classes, with negative "
                "ones as none; pass label_kind='number', or give labels of floating point"
            )

    def kind_for(self, width: int, counts: bool, own_loss: bool) -> int:
        """What the labels are to a model with so many outputs, whose loss perhaps `counts`."""
        kind = self.label_kind
        if self.name == "link":
            return kind
        many = len(self.classes) > 2 and (own_loss or self.name == "edge")
        if width == self.label_width and (counts or (kind == CLASS and many)):
            if kind == CLASS:
                self.require_numbers()
            return NUMBER
        if self.label_width == 1 and kind != SEVERAL:  # One output for two classes is a logit.
            return CLASS if width > 1 else SEVERAL if kind == CLASS else NUMBER
        return kind

    def all_graphs(self) -> Listing:
        """In the order of their first nodes."""
        names = np.asarray(self.graph.read("graph"))
        nodes = np.flatnonzero(names != "") if names.dtype.kind == "U" else np.arange(len(names))
        _, first, which = np.unique(names[nodes], return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(first))[which]
        return Listing(nodes[np.argsort(numbers, kind="stable")], np.bincount(numbers).cumsum())


def _require_held_out_links(graph: Graph) -> None:
    if not (graph.info.timed or any(each.name == "test_links" for each in graph.info.columns)):
        raise InputError(
            "the graph holds no links out; pass link_split=[0.85, 0.05, 0.1] to from_pyg, "
            "from_dgl, from_arrays or partition, with all of its edges; or give the Trainer the "
            "three graphs of your own split"
        )
    for data in graph.edge_data.values():
        for name in data.arrays.keys() & _OWN_LINK_DATA:
            raise InputError(
                f"the edges have {name}, and task='link' predicts only whether an edge exists, in "
                "a split of its own; remove or rename that data, or for labels give task='edge' "
                "the three graphs of your own split"
            )
