"""Seeded uses of both neighbour loaders, which any implementation can run.

As a script, it prints what PyTorch Geometric's give, for a Python that has pyg-lib.
"""

import itertools
import json
import sys
import warnings
from collections import Counter

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling

BUYS, SOLD = ("user", "buys", "item"), ("item", "rev_buys", "user")
KNOWS, RATES = ("user", "knows", "user"), ("user", "rates", "item")


def graph_of(random, typed, time_of=None, covered=False):
    """With parallel edges, loops, equal times, nodes without edges and several kinds of value.

    pyg-lib cannot draw with replacement for a node without edges, so `covered` gives each an early
    one.
    """

    def fill_nodes(store, count):
        store.x = torch.tensor(random.normal(size=(count, 3)), dtype=torch.float32)
        store.y, store.flag = torch.arange(count) % 4, torch.arange(count) % 3 == 0
        store.strided = torch.tensor(random.normal(size=(2, count))).t()
        if time_of == "nodes":
            store.time = torch.tensor(random.integers(10, size=count))

    def fill_edges(store, sources, targets, count):
        index = np.stack([random.integers(n - 2, size=count) for n in (sources, targets)])
        first = np.stack([np.arange(targets) % sources, np.arange(targets)])[:, : covered * targets]
        index = np.concatenate([first, index], 1)
        store.edge_index = torch.tensor(np.concatenate([index, index[:, : count // 4]], 1))
        count = store.edge_index.size(1)
        store.edge_attr = torch.tensor(random.normal(size=(count, 2))).half()
        store.weight = torch.tensor(random.integers(1, 9, size=count), dtype=torch.float32)
        if time_of == "edges":  # Nanoseconds, which a float64 does not tell apart.
            store.time = torch.tensor(random.integers(10, size=count)) + (1 << 60)
            store.time[: first.shape[1]] = 1 << 60

    data = HeteroData() if typed else Data(name="plain")
    if not typed:
        fill_nodes(data, 23)
        fill_edges(data, 23, 23, 60)
        return data
    counts = {"user": 23, "item": 14, "lone": 3}
    for name, count in counts.items():
        fill_nodes(data[name], count)
    for key, count in ((BUYS, 40), (SOLD, 28), (KNOWS, 32), (RATES, 12)):
        fill_edges(data[key], counts[key[0]], counts[key[2]], count)
    if time_of == "edges":
        del data[KNOWS].time
    return data


def double_features(batch):
    for store in batch.node_stores:
        store.x = 2 * store.x
    return batch


def drop_counts(out):
    out.num_sampled_nodes = None
    return out


EXTRAS = [
    {},
    {"disjoint": True},
    {"subgraph_type": "bidirectional"},
    {"subgraph_type": "bidirectional", "disjoint": True},
    {"replace": True, "drop_last": True, "filter_per_worker": False},
    {"weight_attr": "weight", "transform": double_features},
    {"transform_sampler_output": drop_counts, "sampler": [4, 1, 0, 3, 2]},
    {"batch_sampler": [[0, 5], [6], [3, 2, 1]], "batch_size": 1, "directed": True},
    {"input_id": torch.arange(7) * 10, "num_workers": 1, "pin_memory": False},
]


def inputs_of(random, links, typed, time_of, variant):
    """The arguments that say what the seeds are."""
    times = torch.tensor(random.integers(10, size=7)) + (1 << 60) * (time_of == "edges")
    given = {"time_attr": "time"} if time_of else {}
    if not links:
        nodes = torch.tensor(random.permutation(14)[:7])
        nodes = torch.isin(torch.arange(23), nodes) if variant % 3 == 1 else nodes
        given |= {"input_time": times} if time_of == "edges" or (time_of and variant % 2) else {}
        return given | {"input_nodes": ("user", nodes) if typed else nodes}
    pairs = torch.tensor(random.integers(14, size=(2, 7)))
    given |= {"edge_label_time": times} if time_of else {}
    given |= {"edge_label": torch.arange(7) % 3} if variant % 2 else {}
    return given | {"edge_label_index": ((BUYS, KNOWS)[variant % 2], pairs) if typed else pairs}


def negatives_of(variant, typed):
    """With all weight on one node, the negatives are certain."""
    kind, amount = [("binary", 1), ("binary", 1.5), ("triplet", 1), ("triplet", 3)][variant % 4]
    targets = 14 if typed and variant % 2 == 0 else 23
    weights = torch.eye(23)[3], torch.eye(targets)[5]
    return NegativeSampling(kind, amount, *weights)


def exact_cases():
    """Those with all neighbours: (name, whether of links, graph, arguments)."""
    kinds = itertools.product((False, True), (False, True), (None, "nodes", "edges"))
    for number, (links, typed, time_of) in enumerate(kinds):
        for variant, extra in enumerate(EXTRAS):
            random = np.random.default_rng([number, variant])
            data, hops = graph_of(random, typed, time_of), [-1] * (1 + variant % 3)
            if typed and variant % 2:
                hops = dict.fromkeys(data.edge_types, hops) | {RATES: [0] * len(hops)}
            given = {"num_neighbors": hops, "batch_size": 3, **extra}
            given |= inputs_of(random, links, typed, time_of, variant)
            if time_of:
                given.pop("weight_attr", None)
            name = f"{'links' if links else 'nodes'}-{typed=}-{time_of}-{variant}"
            yield name, links, data, given
            if links and time_of != "nodes" and variant < 4:
                given = {k: v for k, v in given.items() if k != "edge_label" or variant < 2}
                yield (
                    f"{name}-negatives",
                    True,
                    data,
                    given | {"neg_sampling": negatives_of(variant, typed)},
                )
    for typed in (False, True):
        random = np.random.default_rng(99)
        data, hops = graph_of(random, typed), {"num_neighbors": [-1, -1], "batch_size": 9}
        yield f"all-nodes-{typed=}", False, data, hops | {"input_nodes": "item" if typed else None}
        yield (
            f"no-hop-{typed=}",
            False,
            data,
            {"num_neighbors": [], "input_nodes": "item" if typed else None},
        )
        links = {"edge_label_index": BUYS if typed else None}
        yield f"all-links-{typed=}", True, data, hops | links
        pairs = torch.tensor([[0, 2, 1], [2, 2, 0]])
        bare = HeteroData(lone={"num_nodes": 3}) if typed else Data(num_nodes=3)
        new = {"edge_label_index": (("lone", "lone"), pairs) if typed else pairs}
        yield f"new-type-{typed=}", True, data, hops | new
        yield f"no-edges-{typed=}", True, bare, new | {"num_neighbors": []}
        twice = torch.tensor([3, 3, 1, 3])
        repeated = {"input_nodes": ("user", twice) if typed else twice, "disjoint": True}
        yield f"repeated-{typed=}", False, data, hops | repeated
        ordered = data.sort(sort_by_row=False)
        yield f"sorted-{typed=}", True, ordered, hops | links | {"is_sorted": True}
        nodes = {"input_nodes": "item" if typed else None, "is_sorted": True}
        yield f"sorted-nodes-{typed=}", False, ordered, hops | nodes
        data = graph_of(random, typed, "edges")
        latest = {"num_neighbors": [2, 1], "temporal_strategy": "last"}
        if typed:
            latest["num_neighbors"] = dict.fromkeys(data.edge_types, (2, 1)) | {KNOWS: (0, 0)}
        for links in (False, True):
            inputs = inputs_of(random, links, typed, "edges", 0)
            yield f"last-{links=}-{typed=}", links, data, latest | inputs


def canonical(batch):
    """All that a batch holds, in a form that the order of its nodes and edges does not change."""
    typed = isinstance(batch, HeteroData)
    nodes = dict(batch.node_items()) if typed else {None: batch.stores[0]}
    edges = dict(batch.edge_items()) if typed else {(None,) * 3: batch.stores[0]}

    def names(key):
        trees = nodes[key].get("batch", torch.zeros_like(nodes[key].n_id))
        return torch.stack([nodes[key].n_id, trees], 1)

    def rows(*columns):
        flat = [each.double().reshape(len(each), max(each[:1].numel(), 1)) for each in columns]
        return sorted(torch.cat(flat, 1).tolist())

    found = {"class": type(batch).__name__}
    for key, store in [*nodes.items(), *edges.items()]:
        is_edge = isinstance(key, tuple)
        ends = store.get("edge_index", torch.zeros(2, 0, dtype=torch.long))
        own = [names(key[0])[ends[0]], names(key[2])[ends[1]]] if is_edge else [names(key)]
        # Of parallel edges that are merged, any one gives its attributes.
        merged = is_edge and "num_sampled_edges" not in store
        for name, value in store.items():
            if not isinstance(value, torch.Tensor):
                seen = value
            elif name == "edge_label_index":
                seen = is_edge and [names(key[2 * at])[value[at]].tolist() for at in (0, 1)]
            elif name in ("src_index", "dst_pos_index", "dst_neg_index"):
                seen = is_edge or names(key)[value].tolist()
            elif name.startswith("edge_label") or name in ("input_id", "seed_time"):
                seen = value.tolist()
            elif name == "edge_index" or len(value) != len(own[0]):
                seen = rows(*own)
            else:
                seen = list(value.shape) if merged else rows(*own, value % 1000)
            found[f"{key} {name}"] = seen, str(getattr(value, "dtype", ""))
        if "batch_size" in store and not is_edge:
            found[f"{key} seeds"] = store.n_id[: store.batch_size].tolist()
    return found


def drawn_cases():
    """Those with fan-outs, in the same form."""
    ways = [
        (None, {}),
        (None, {"replace": True}),
        (None, {"weight_attr": "weight"}),
        (None, {"weight_attr": "weight", "replace": True}),
        (None, {"disjoint": True}),
        ("nodes", {}),
        ("edges", {}),
        ("edges", {"temporal_strategy": "last", "replace": True}),
        (None, {"neg_sampling_ratio": 2.0}),
        ("edges", {"neg_sampling": {"mode": "triplet", "amount": 2}}),
    ]
    for number, (typed, (time_of, extra)) in enumerate(itertools.product((False, True), ways)):
        random, links = np.random.default_rng(number), any("neg" in name for name in extra)
        data = graph_of(random, typed, time_of, covered="replace" in extra)
        given = {"num_neighbors": [2, 1], "batch_size": 4, "shuffle": True, **extra}
        yield f"drawn-{number}", links, data, given | inputs_of(random, links, typed, time_of, 0)


def frequencies(loader, passes):
    """The mean and the variance, over passes, of how often each edge comes."""
    counts = []
    for _ in range(passes):
        counts.append(Counter())
        for batch in loader:
            for kind, store in enumerate(batch.edge_stores):
                counts[-1].update(f"{kind} {each}" for each in store.e_id.tolist())
    columns = {key: [each[key] for each in counts] for key in set().union(*counts)}
    return {key: (np.mean(own), np.var(own)) for key, own in columns.items()}


def results(library, passes):
    torch.manual_seed(0)
    warnings.simplefilter("ignore")

    def loader_of(links, data, given):
        return (library.LinkNeighborLoader if links else library.NeighborLoader)(data, **given)

    exact = {name: list(map(canonical, loader_of(*rest))) for name, *rest in exact_cases()}
    drawn = {name: frequencies(loader_of(*rest), passes) for name, *rest in drawn_cases()}
    return json.loads(json.dumps({"exact": exact, "drawn": drawn}))


if __name__ == "__main__":
    import torch_geometric.loader

    assert torch_geometric.typing.WITH_PYG_LIB
    torch.set_num_threads(1)  # On several, its draws on typed graphs are not uniform.
    print(json.dumps(results(torch_geometric.loader, int(sys.argv[1]))))
