"""Users and items in PGLBox's files, and what `embed` makes of them."""

import csv

import numpy as np

from support.commands import metrics, mqgnn, mqgnn_json
from support.graphs import read_weights

FIRST_ID = 2**63 + 5  # Of the users and of the items alike.


def write_shop(folder, users=120, items=90, clicks=8):
    """Three groups of users, who mostly click their own third of the items, and have its slot."""
    rng = np.random.default_rng(3)
    sources = np.repeat(np.arange(users), clicks)
    groups = (sources + (rng.random(sources.size) < 0.05)) % 3
    pairs = sorted(
        set(
            zip(
                sources.tolist(),
                (3 * rng.integers(items // 3, size=sources.size) + groups).tolist(),
                strict=True,
            )
        )
    )
    nodes = [f"u\t{FIRST_ID + u}\t11:{u % 3}\t21:{u % 5},{5 + u % 2}" for u in range(users)]
    nodes += [f"i\t{FIRST_ID + i}" + f"\t101:{i % 3}" * (i % 4 > 0) for i in range(items)]
    edges = [f"{FIRST_ID + u}\t{FIRST_ID + i}\t{1 + (u + i) % 3}" for u, i in pairs]
    friends = [f"{FIRST_ID + u}\t{FIRST_ID + u + 3}" for u in range(0, users - 3, 2)]
    files = {
        "node_types/part-00000": nodes,
        "u2click2i/part-00000": edges[::2],
        "u2click2i/part-00001": edges[1::2],
        "u2u.txt": friends,
    }
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def embed(graph, run, *options, **how):
    return mqgnn_json("embed", graph, "-o", run, *options, **how)


def table_of(run):
    """The nodes in input order, and then the slot values, with the optimiser's state."""
    return read_weights(run)["table"]


def assert_same_embedding(run, other, tolerance=2e-4):
    np.testing.assert_allclose(metrics(run, "loss"), metrics(other, "loss"), rtol=tolerance)
    np.testing.assert_allclose(table_of(run), table_of(other), atol=tolerance, rtol=tolerance)


def vectors_of(run, graph, *options, **how):
    mqgnn(
        "predict", run, graph, "-o", run / "v.npy", "--embeddings", "--overwrite", *options, **how
    )
    return np.load(run / "v.npy")


def read_csv(file):
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))
