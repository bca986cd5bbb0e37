"""Times a neighbour loader of mqgnn or of PyTorch Geometric, on the same `Data`.

Usage: python neighbor_loaders.py mqgnn|pyg WORKERS nodes|links plain|typed|timed|both ARRAYS
"""

import importlib
import json
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

WARM_UP, STEPS = 8, 80  # Most of an epoch, since one buffer of fresh memory can cost many steps.


def graph_of(arrays: Path, typed: bool, timed: bool) -> Any:
    """With types, even and odd nodes are of two, and so the edges of four."""
    x, edges, y = (
        torch.from_numpy(np.load(arrays / f"{name}.npy"))
        for name in ("features", "edge_index", "labels")
    )
    data = HeteroData() if typed else Data(x, edges, y=y)
    for source in range(2 * typed):
        data[f"n{source}"].update({"x": x[source::2].contiguous(), "y": y[source::2].contiguous()})
        for target in range(2):
            chosen = (edges[0] % 2 == source) & (edges[1] % 2 == target)
            data[f"n{source}", "to", f"n{target}"].edge_index = edges[:, chosen] // 2
    for store in data.edge_stores if timed else ():
        store.time = torch.randint(1 << 30, (store.num_edges,))
    return data


def arguments_of(data: Any, links: bool, typed: bool, timed: bool) -> dict[str, Any]:
    count, key = 100_000, ("n0", "to", "n1")
    times = torch.randint(1 << 29, 1 << 30, (count,)) if timed else None
    # Each node draws for two types of edge.
    given: dict[str, Any] = {"num_neighbors": [8, 5, 3] if typed else [15, 10, 5]}
    given |= {"time_attr": "time" if timed else None, "shuffle": True}
    if not links:
        nodes = torch.randperm((data["n0"] if typed else data).num_nodes)[:count]
        seeds = ("n0", nodes) if typed else nodes
        return given | {"input_nodes": seeds, "input_time": times, "batch_size": 1024}
    edges = (data[key] if typed else data).edge_index
    pairs = edges[:, torch.randint(edges.size(1), (count,))]
    given |= {"edge_label_index": (key, pairs) if typed else pairs, "edge_label_time": times}
    return given | {"neg_sampling": "binary", "batch_size": 256}


def main(system: str, workers: str, seeds: str, form: str, arrays: str) -> dict[str, float]:
    torch.manual_seed(0)
    library = importlib.import_module("mqgnn" if system == "mqgnn" else "torch_geometric.loader")
    links, typed, timed = seeds == "links", form in ("typed", "both"), form in ("timed", "both")
    data = graph_of(Path(arrays), typed, timed)
    given = arguments_of(data, links, typed, timed)
    make, began = getattr(library, "Link" * links + "NeighborLoader"), time.perf_counter()
    batches = iter(make(data, **given, num_workers=int(workers)))
    figures = {"start_seconds": time.perf_counter() - began}
    for _ in islice(batches, WARM_UP):
        began = time.perf_counter()
    nodes = sum(batch.num_nodes for batch in islice(batches, STEPS))
    return figures | {"step_seconds": (time.perf_counter() - began) / STEPS, "nodes": nodes / STEPS}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
