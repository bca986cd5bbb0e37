"""Inputs whose edges have features and weights."""

import numpy as np

from support.graphs import community_graph
from support.tasks import shop_graph


def graph_with_edge_values(nodes):
    """To be read as directed. A tenth of the edges come twice, and some have a weight of 0."""
    arrays, rng = community_graph(nodes), np.random.default_rng(5)
    edges = arrays["edge_index"][:, arrays["edge_index"][0] != arrays["edge_index"][1]]
    edges = np.hstack([edges, edges[:, ::10]])
    return arrays | {
        "edge_index": edges,
        "edge_attr": rng.standard_normal((edges.shape[1], 3)).astype(np.float32),
        "edge_weight": (rng.integers(5, size=edges.shape[1]) ** 2 / 4).astype(np.float32),
    }


def shop_with_edge_values(folder, users, items):
    """Purchases have two features and a weight, and follows have a weight."""
    arrays, rng = shop_graph(folder, users, items), np.random.default_rng(6)
    schema = (folder / "schema.toml").read_text()
    for name, key, columns in [
        ("buys", "edge-features", (2,)),
        ("buys", "weights", ()),
        ("follows", "weights", ()),
    ]:
        values = 3 * rng.random((arrays[name].shape[1], *columns), np.float32)
        np.save(folder / f"{name}-{key}.npy", arrays.setdefault(f"{name}-{key}", values))
        schema = schema.replace(f"[edges.{name}]", f'[edges.{name}]\n{key} = "{name}-{key}.npy"')
    (folder / "schema.toml").write_text(schema)
    return arrays
