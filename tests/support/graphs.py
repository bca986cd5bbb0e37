"""Inputs for tests, and readers and references that share no code with the programs."""

import json

import numpy as np


def community_graph(nodes, train=None, valid=None, seed=0):
    """Four communities, each with its own class. The last three nodes are isolated."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % 4
    sources = rng.integers(nodes - 3, size=5 * nodes)
    steps = 4 * rng.integers(1, nodes, size=sources.size) + (rng.random(sources.size) < 0.1)
    targets = (sources + steps) % ((nodes - 3) // 4 * 4)
    features = rng.standard_normal((nodes, 12)) + np.eye(4, 12)[labels]
    train = nodes // 2 if train is None else train
    valid = nodes // 5 if valid is None else valid
    splits = np.split(rng.permutation(nodes), [train, train + valid])
    return {
        "edge_index": np.stack([sources, targets]),
        "features": features.astype(np.float32),
        "labels": labels,
        **dict(zip(("train_idx", "valid_idx", "test_idx"), splits, strict=True)),
    }


def write_arrays(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def read_part(dataset, part, name):
    return np.load(dataset / f"part-{part}" / f"{name}.npy")


def read_manifest(dataset):
    return json.loads((dataset / "manifest.json").read_text())


def read_ragged(stored, column):
    if column["dtype"] != "f4":
        return stored.tobytes().decode()
    row = np.zeros(int(column["width"]), np.float32)
    row[stored.view("<u4")[::2]] = stored.view("<f4")[1::2]
    return row.tolist()


def read_column(dataset, name):
    """A column's values in the order of the input, read as docs/formats.md describes."""
    manifest = read_manifest(dataset)
    types = [entry["name"] for entry in manifest["node_types"][1:]]
    columns = {one["name"]: one for entry in manifest["node_types"] for one in entry["columns"]}
    rows = {}
    for part, about in enumerate(manifest["parts"]):
        ordinals = read_part(dataset, part, "node.column.ordinal")
        if "." in name:
            ends = np.cumsum([int(entry.get("count", 0)) for entry in about["nodes"][1:]])
            ordinals = np.split(ordinals, ends)[types.index(name.split(".")[0])]
        values = read_part(dataset, part, f"node.column.{name}")
        if (offsets := dataset / f"part-{part}" / f"node.column.{name}.offsets.npy").exists():
            values = np.split(values, np.load(offsets)[1:-1])
            values = [read_ragged(row, columns[name]) for row in values]
        else:
            values = values.tolist()
        rows |= dict(zip(ordinals.tolist(), values, strict=False))
    return [rows[ordinal] for ordinal in sorted(rows)]


def stored_edges(dataset, *columns):
    """All (source, target, *columns) by ordinal, read likewise."""
    edges = []
    for part in range(len(read_manifest(dataset)["parts"])):
        own = read_part(dataset, part, "node.column.ordinal")
        by_slot = np.concatenate([own, read_part(dataset, part, "node.halo.ordinals")])
        targets = np.repeat(own, np.diff(read_part(dataset, part, "edge.offsets")))
        sources = by_slot[read_part(dataset, part, "edge.slots")]
        values = [read_part(dataset, part, f"edge.column.{name}").tolist() for name in columns]
        edges += zip(sources.tolist(), targets.tolist(), *values, strict=True)
    return sorted(edges)


def held_out(dataset, split):
    """As (source, target) by ordinal."""
    links = set()
    for part in range(len(read_manifest(dataset)["parts"])):
        data = read_part(dataset, part, f"node.column.{split}_links").view(np.int64)
        offsets = read_part(dataset, part, f"node.column.{split}_links.offsets") // 8
        targets = np.repeat(read_part(dataset, part, "node.column.ordinal"), np.diff(offsets))
        links |= set(zip(data.tolist(), targets.tolist(), strict=True))
    return links


def split_of_nodes(dataset):
    """The name of each node's split, or None, in the order of the input."""
    parts = range(len(read_manifest(dataset)["parts"]))
    ordinals = np.concatenate([read_part(dataset, part, "node.column.ordinal") for part in parts])
    splits = np.full(len(ordinals), None)
    for split in ("train", "valid", "test"):
        for part in parts:
            splits[ordinals[read_part(dataset, part, f"node.{split}.nodes")]] = split
    return splits.tolist()


def clean_edges(edge_index, directed=False):
    pairs = edge_index if directed else np.hstack([edge_index, edge_index[::-1]])
    return np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)


def read_weights(run):
    raw = (run / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    del header["__metadata__"]
    return {
        name: np.frombuffer(raw[start:][slice(*entry["data_offsets"])], "<f4").reshape(
            entry["shape"]
        )
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


def reference_probabilities(arrays, weights, model, directed=False):
    """The model on the whole graph, from its definition, in doubles."""
    sources, targets = clean_edges(arrays["edge_index"], directed)
    rows = arrays["features"].astype(float)
    degrees = np.bincount(targets, minlength=len(rows))[:, None]

    def neighbour_sums(values):
        return np.stack([np.bincount(targets, c[sources], len(values)) for c in values.T], axis=1)

    for layer in range(len(weights) // 2):
        rows = np.maximum(rows, 0) if layer else rows
        if model == "sage":
            rows = np.hstack([rows, neighbour_sums(rows) / np.maximum(degrees, 1)])
        else:
            scaled = rows / np.sqrt(degrees + 1)
            rows = (scaled + neighbour_sums(scaled)) / np.sqrt(degrees + 1)
        rows = rows @ weights[f"layers.{layer}.weight"].T + weights[f"layers.{layer}.bias"]
    exponentials = np.exp(rows - rows.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def probabilities_in(rows):
    return np.array([[float(row[key]) for key in row if key.startswith("p_")] for row in rows])


def accuracy_of(rows, labels, nodes):
    return np.mean([rows[node]["prediction"] == str(labels[node]) for node in nodes])
