"""Times how long a peer's DeepWalk takes to reach a score on BlogCatalog, and prints that as JSON.

Usage: python deepwalk_peers.py pyg|gensim FOLDER SCORE SECONDS WALK-LENGTH WINDOW NEGATIVES RATE
The clock runs only while the peer trains: not for its imports, the scoring, or gensim's walks. It
is scored after every few walks from each node, and gives up after SECONDS.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.node_labels import Matrix, micro_f1, read_labels

DIMENSIONS = 128
CORES = len(os.sched_getaffinity(0))

# The seconds that training has taken so far, and the vectors.
Progress = Iterator[tuple[float, Matrix]]


@dataclass
class Settings:
    length: int
    window: int
    negatives: int
    rate: float


def pyg(edges: Matrix, settings: Settings) -> Progress:
    import torch
    from torch_geometric.nn import Node2Vec

    sizes = (settings.length - 1, settings.window + 1)
    model = Node2Vec(
        torch.from_numpy(edges),
        DIMENSIONS,
        *sizes,
        num_negative_samples=settings.negatives,
        sparse=True,
    )
    torch.nn.init.normal_(model.embedding.weight, std=0.05)  # Its own start, at 1, is far slower.
    optimizer = torch.optim.SparseAdam(list(model.parameters()), lr=settings.rate)
    seconds = 0.0
    for epoch in count(1):
        start = time.perf_counter()
        for walks, negatives in model.loader(batch_size=128, shuffle=True):
            optimizer.zero_grad()
            model.loss(walks, negatives).backward()
            optimizer.step()
        seconds += time.perf_counter() - start
        if epoch % 2 == 0:
            yield seconds, model.embedding.weight.detach().numpy()


def gensim(edges: Matrix, settings: Settings) -> Progress:
    """Its rate falls over a known length, so each number of walks is a run of its own."""
    from gensim.models import Word2Vec

    sources, targets = edges[:, np.argsort(edges[0])]
    degrees = np.bincount(sources)
    starts, rng = np.cumsum(degrees) - degrees, np.random.default_rng(0)
    words = np.arange(len(degrees)).astype(str).astype(object)
    for walks in (5, 10, 15, 20, 30, 40, 60, 80):
        steps = [np.concatenate([rng.permutation(len(degrees)) for _ in range(walks)])]
        while len(steps) < settings.length:
            steps.append(targets[starts[steps[-1]] + rng.integers(degrees[steps[-1]])])
        corpus = words[np.stack(steps, axis=1)].tolist()
        start = time.perf_counter()
        model = Word2Vec(
            corpus,
            vector_size=DIMENSIONS,
            window=settings.window,
            negative=settings.negatives,
            alpha=settings.rate,
            sg=1,
            min_count=0,
            workers=CORES,
            epochs=1,
        )
        yield time.perf_counter() - start, model.wv[words.tolist()]


def main() -> None:
    peer, folder, score, patience, length, window, negatives, rate = sys.argv[1:]
    ids, labels = read_labels(Path(folder) / "nodes.csv")
    assert ids == [str(node) for node in range(len(ids))]
    edges = np.loadtxt(Path(folder) / "edges.csv.gz", int, delimiter=",", skiprows=1).T
    settings = Settings(int(length), int(window), int(negatives), float(rate))
    best, seconds = 0.0, 0.0
    for seconds, vectors in {"pyg": pyg, "gensim": gensim}[peer](
        np.c_[edges, edges[::-1]], settings
    ):
        best = max(best, found := micro_f1(vectors, labels))
        print(f"{peer}: {found:.2f} after {seconds:.1f} s", file=sys.stderr)
        if best >= float(score) or seconds > float(patience):
            break
    print(json.dumps({"seconds": seconds, "score": best}))


main()
