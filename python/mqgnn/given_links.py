"""A user's own split of links, as PyTorch Geometric's `RandomLinkSplit` gives it."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from mqgnn import _core
from mqgnn.backends import Array, to_numpy
from mqgnn.convert import from_pyg
from mqgnn.errors import InputError
from mqgnn.examples import SPLITS, Listing, own_listing, split_index
from mqgnn.graph import CLASS, NUMBER, SEVERAL, Graph
from mqgnn.options import Settings
from mqgnn.tasks import Task


def are_link_splits(given: Any) -> bool:
    return isinstance(given, tuple | list) and any(
        "edge_label_index" in name
        for data in given[:3]
        for store in getattr(data, "edge_stores", ())
        for name in store
    )


def _labelled_store(data: Any, split: str) -> Any:
    stores = [each for each in data.edge_stores if any("edge_label_index" in n for n in each)]
    if len(stores) != 1:
        raise InputError(f"the {split} graph must have edge_label_index for one type of edge")
    return stores[0]


def _pairs_and_labels(store: Any) -> tuple[Array, Array]:
    if "edge_label_index" in store:
        pairs = to_numpy(store.edge_label_index)
        return pairs, to_numpy(store.get("edge_label", np.ones(pairs.shape[1], np.float32)))
    none = np.zeros((2, 0), np.int64)
    sides = [to_numpy(store.get(f"{side}_edge_label_index", none)) for side in ("pos", "neg")]
    return np.concatenate(sides, 1), np.repeat(
        np.array([1, 0], np.float32), [s.shape[1] for s in sides]
    )


def _end_types(store: Any) -> tuple[str | None, ...]:
    key = getattr(store, "_key", None)
    return tuple(key[::2]) if key else (None, None)


def _without_labels(data: Any) -> Any:
    plain = copy.copy(data)
    for store in plain.edge_stores:
        for name in [name for name in store if "edge_label" in name]:
            del store[name]
    return plain


class LinkSplits:
    """The graphs to train, validate and test on. Making it is a collective."""

    def __init__(self, splits: Sequence[Any]) -> None:
        if len(splits) != len(SPLITS):
            raise InputError("give three graphs, to train, validate and test on")
        self.given = splits
        self.graphs: list[Graph] = []
        self.stores = [_labelled_store(*each) for each in zip(splits, SPLITS, strict=True)]
        plain = [_without_labels(each) for each in splits]
        for at, data in enumerate(plain):
            same = at > 0 and _are_equal(data.to_dict(), plain[at - 1].to_dict())
            self.graphs.append(self.graphs[-1] if same else from_pyg(data))


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_are_equal(one[k], other[k]) for k in one)
    return one is other or (hasattr(one, "equal") and not one.is_sparse and bool(one.equal(other)))


class GivenLinks(Task):
    """Each split's pairs are scored on that split's own graph."""

    def __init__(self, splits: LinkSplits, settings: Settings, own_loss: bool) -> None:
        self._splits = splits
        super().__init__(splits.graphs[0], settings, own_loss)

    def _open(self, settings: Settings, own_loss: bool) -> None:
        if self.name not in ("link", "edge"):
            raise InputError("graphs with edge_label_index are for task='link' or task='edge'")
        if settings["eval_negatives"] != "auto":
            raise InputError("eval_negatives has no effect, as the splits list their own")
        keys = {getattr(store, "_key", None) for store in self._splits.stores}
        if len(keys) > 1:
            raise InputError("the three graphs must have labels on the same type of edge")
        self.seed_types = [self.graph.type_index(t) for t in _end_types(self._splits.stores[0])]
        self._listings = [self._listing(at) for at in range(len(SPLITS))]
        for each in self._listings:
            each.require_same_on_all_ranks("split of links")
        arrays = (each for listing in self._listings for each in vars(listing).values())
        self.digest = _core.checksum(b"".join(each.tobytes() for each in arrays))
        count = max(int(each.relations.max(initial=-1)) for each in self._listings) + 1
        self.relations = [str(number) for number in range(count)]
        self._describe_labels()
        self._negatives = 0
        if self.name == "link":
            self._check_links(settings)
        self.description = f"{len(self._listings[0]):,} {self.name}s"
        if settings["metric"] != "auto":
            self.metric = settings["metric"]

    def _listing(self, at: int) -> Listing:
        store, graph = self._splits.stores[at], self._splits.graphs[at]
        pairs, labels = _pairs_and_labels(store)
        if pairs.ndim != 2 or len(pairs) != 2 or len(labels) != pairs.shape[1]:
            raise InputError("edge_label_index must be 2 x E, and edge_label have E rows")
        if graph.info.timed != ("edge_label_time" in store):
            raise InputError("edge_label_time and times on the edges each need the other")
        ends = [graph.ordinals(*each) for each in zip(pairs, self.seed_types, strict=True)]
        relations = to_numpy(store.get("edge_label_type", np.zeros(0, np.int64)))
        if len(relations) not in (0, len(labels)) or relations.min(initial=0) < 0:
            raise InputError("edge_label_type must have a relation's number for each link")
        times = graph.times(store.get("edge_label_time"), len(labels))
        return Listing(np.stack(ends, 1), times=times, targets=labels, relations=relations)

    def _describe_labels(self) -> None:
        labels = np.concatenate([each.targets for each in self._listings])
        if len(self._listings[0]) == 0:
            raise InputError("the training graph has no link in edge_label_index")
        self.label_width, self.stored_as_places = labels[0].size, True
        known = labels[labels == labels]
        bits, whole = bool(np.isin(known, (0, 1)).all()), labels.dtype.kind != "f"
        if len(known) < labels.size and not (bits and self.label_width > 1):
            raise InputError("edge_label has NaN; leave out the pairs without a label")
        if self.name == "link" and not (bits and self.label_width == 1):
            raise InputError("for task='link', edge_label is 1 or 0; other labels need task='edge'")
        if self.name == "link" or (bits and self.label_width > 1):
            self.label_kind = SEVERAL
            self.classes = [str(at) for at in range(self.label_width)] * (self.name == "edge")
            self.metric = "auc" if self.name == "link" else "micro-f1"
        elif self.label_width == 1 and (bits or (whole and labels.min() >= 0)):
            self.label_kind, self.metric = CLASS, "auc" if bits else "accuracy"
            self.classes = [str(at) for at in range(max(int(labels.max()) + 1, 2))]
        else:
            self.label_kind, self.metric, self.classes = NUMBER, "rmse", []

    def _check_links(self, settings: Settings) -> None:
        training, *held_out = self._listings
        if training.targets.all():
            self._negatives = settings["negatives"]
        elif settings["negatives"] != Settings({})["negatives"]:
            raise InputError("negatives has no effect, as the training graph lists its own")
        for at, listing in enumerate(held_out, 1):
            if len(listing) > 0 and listing.targets.all():
                raise InputError(f"the {SPLITS[at]} graph needs pairs whose edge_label is 0")
            if len(listing) > 0 and not (listing.times.size or listing.relations.size):
                self._refuse_seen_links(at)

    def _refuse_seen_links(self, at: int) -> None:
        """In either direction, and in any type of edge. Repeated edges leave a few in any split."""
        own, count = self._splits.stores[at], self.graph.num_nodes
        pairs, labels = _pairs_and_labels(own)
        links = pairs[:, labels.ravel() == 1]
        for store in self._splits.given[at].edge_stores:
            for way in (1, -1):
                if "edge_index" not in store or _end_types(store)[::way] != _end_types(own):
                    continue
                edges = to_numpy(store.edge_index)[::way]
                seen = np.isin(links[0] * count + links[1], edges[0] * count + edges[1])
                if 2 * seen.sum() > len(seen):
                    raise InputError(
                        f"the {SPLITS[at]} graph has most of its links, or their reverses, among "
                        "its edges, so a model would see the answers; take them out, as "
                        "RandomLinkSplit does with is_undirected=True or rev_edge_types"
                    )

    def graph_of(self, split: str) -> Graph:
        return self._splits.graphs[split_index(split)]

    def require_metric(self, name: str, kind: int) -> None:
        if name == "mrr" or "@" in name:
            raise InputError(f"the metric {name} needs link_split; your own is scored by auc or ap")
        _core.require_metric_of_labels(name, kind)

    def held_out_links(self, split: str, metric: str) -> _core.Examples:
        return self.examples(split)

    def _load(self, split: str) -> _core.Examples:
        at = split_index(split)
        negatives = self._negatives if at == 0 else 0
        return self._listings[at].open(self.graph_of(split), self._batch_size, negatives=negatives)

    @property
    def link_baseline_name(self) -> str:
        return "popularity"

    def link_baseline(self, split: str, metric: str) -> float:
        training = self._listings[0]
        ends = training.ordinals[training.targets.ravel() == 1].ravel()
        popularity = np.log1p(np.bincount(ends, minlength=self.graph.num_nodes))
        own = own_listing(self.graph_of(split), self.examples(split), True)
        scores = popularity[own.ordinals].sum(1, keepdims=True) - 2 * popularity.mean()
        wanted = own.targets.astype(np.float32).ravel()
        return _core.score(metric, SEVERAL, scores.astype(np.float32), wanted)[0]
