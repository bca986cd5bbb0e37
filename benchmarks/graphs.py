"""The benchmarks' graphs, as folders of arrays that every system reads."""

from pathlib import Path

import numpy as np

RELATIONS = 3


def store_both_ways(folder: Path) -> None:
    """Leaves each edge of a generated graph once in each direction, sorted, and no loop."""
    nodes = len(np.load(folder / "labels.npy"))
    one, other = np.load(folder / "edge_index.npy")
    keys = np.unique(np.concatenate([one * nodes + other, other * nodes + one]))
    edges = np.stack(np.divmod(keys, nodes))
    np.save(folder / "edge_index.npy", np.ascontiguousarray(edges[:, edges[0] != edges[1]]))


def deal_to_relations(arrays: Path, folder: Path) -> None:
    """Writes the same graph with typed edges, as r0.npy and so on, and its schema."""
    folder.mkdir(exist_ok=True)
    schema = ["[nodes.n]"]
    for key in ("features", "labels"):
        schema.append(f'{key} = "{key}.npy"')
    for name in ("features", "labels", "train_idx"):
        (folder / f"{name}.npy").unlink(missing_ok=True)
        (folder / f"{name}.npy").symlink_to(arrays / f"{name}.npy")
    edges = np.load(arrays / "edge_index.npy")
    types = (edges[0] + edges[1]) * 2654435761 // 2**16 % RELATIONS
    for each in range(RELATIONS):
        np.save(folder / f"r{each}.npy", np.ascontiguousarray(edges[:, types == each]))
        schema += [f"[edges.r{each}]", f'file = "r{each}.npy"', 'source = "n"', 'target = "n"']
    (folder / "schema.toml").write_text("\n".join(schema) + "\n")
