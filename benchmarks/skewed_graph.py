"""Writes a graph of skewed density as a folder of arrays. Usage: python skewed_graph.py FOLDER

Its 400 communities of 300 nodes lie on a line, along which the mean degree rises from 4 to 200. A
tenth of a community's edges lead to the ten on either side of it.
"""

import sys
from pathlib import Path

import numpy as np

COMMUNITIES, SIZE, FEATURES, CLASSES = 400, 300, 128, 40


def main() -> None:
    rng = np.random.default_rng(0)
    nodes = COMMUNITIES * SIZE
    community = np.arange(nodes) // SIZE
    degrees = np.geomspace(4, 200, COMMUNITIES)[community]
    sources = np.repeat(np.arange(nodes), rng.poisson(degrees / 2))
    away = rng.integers(-10, 11, sources.size) * (rng.random(sources.size) < 0.1)
    targets = (community[sources] + away).clip(0, COMMUNITIES - 1) * SIZE
    arrays = {
        "edge_index": np.stack([sources, targets + rng.integers(SIZE, size=sources.size)]),
        "features": rng.standard_normal((nodes, FEATURES), np.float32),
        "labels": community % CLASSES,
    }
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)


main()
