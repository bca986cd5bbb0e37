"""Small inputs for the kinds of graph and label other than one class on one type of node."""

import numpy as np

from support.graphs import community_graph, write_arrays

SCHEMA = """
[nodes.user]
features = "users.npy"
labels = "labels.npy"
train-nodes = "train.npy"
valid-nodes = "valid.npy"
test-nodes = "test.npy"

[nodes.item]
count = {items}

[nodes.shop]
features = "shops.npy"

[edges.buys]
file = "buys.npy"
source = "user"
target = "item"

[edges.follows]
file = "follows.npy"
source = "user"
target = "user"
directed = true

[edges.sells]
file = "sells.npy"
source = "shop"
target = "item"
"""


def shop_graph(folder, users, items):
    """Users of two classes, who mostly buy their own half of the items, and a single shop."""
    rng = np.random.default_rng(1)
    labels = np.arange(users) % 2
    buyers = rng.integers(users, size=3 * max(users, items))
    halves = labels[buyers] ^ (rng.random(buyers.size) < 0.1)
    arrays = {
        "users": rng.standard_normal((users, 3)).astype(np.float32),
        "shops": np.array([[0.5, -1]], np.float32),
        "labels": labels,
        "buys": np.stack([buyers, 2 * rng.integers(items // 2, size=buyers.size) + halves]),
        "follows": np.stack([np.arange(users), (np.arange(users) + 1) % users]),
        "sells": np.array([[0, 0, 0], [0, 1, 3]]),
        **dict(zip(("train", "valid", "test"), np.array_split(np.arange(users), 3), strict=True)),
    }
    write_arrays(folder, arrays)
    (folder / "schema.toml").write_text(SCHEMA.format(items=items))
    return arrays


def many_graphs(count):
    """Rings of 3 to 7 nodes, shuffled together. A graph's class shifts its nodes' features."""
    rng = np.random.default_rng(2)
    graphs = np.repeat(np.arange(count), rng.integers(3, 8, count))
    rng.shuffle(graphs)
    rings = [np.flatnonzero(graphs == graph) for graph in range(count)]
    labels = graphs % 2
    return {
        "edge_index": np.hstack([np.stack([ring, np.roll(ring, 1)]) for ring in rings]),
        "features": (rng.standard_normal((graphs.size, 4)) + labels[:, None]).astype(np.float32),
        "labels": labels,
        "batch": graphs,
    }


def with_labels(kind, nodes):
    arrays = community_graph(nodes)
    classes = arrays["labels"]
    several = np.stack([classes % 2, classes // 2, classes == 0], axis=1).astype(np.uint8)
    return arrays | {"labels": several if kind == "several" else 5000.5 + 1000.0 * classes}


def with_words(nodes):
    """Each node counts about six of 300 words, of which two tell its class. The last has none."""
    arrays, rng = community_graph(nodes), np.random.default_rng(3)
    features = np.zeros((nodes, 300), np.float32)
    for words in (
        *rng.integers(300, size=(4, nodes)),
        *4 * rng.integers(5, size=(2, nodes)) + arrays["labels"],
    ):
        features[np.arange(nodes), words] += 1
    features[-1] = 0
    return arrays | {"features": features}
