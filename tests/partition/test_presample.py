"""partition --presample."""

import numpy as np
import pytest

from support.commands import mqgnn_json, partition, refusal
from support.graphs import community_graph, read_manifest, stored_edges, write_arrays
from support.tasks import shop_graph

JOB = ["--fanout", "3,3", "--batch-size", 32]


def communities_of_unequal_reach(count, size):
    """Each community has many edges to a neighbour, among nodes whose edges are rarely drawn; and
    fewer to a partner, which start at training nodes and are always drawn."""
    rng = np.random.default_rng(0)
    edges, train = [], []
    for community in range(count):
        first = community * size
        inner = first + np.arange(size // 2)
        seeds = first + size // 2 + np.arange(size // 2)
        edges += [
            rng.choice(inner, (2, 15 * size)),
            np.stack([seeds, rng.choice(inner, seeds.size)]),
        ]
        partner, neighbour = (community + count // 2) % count, community ^ 1
        edges += [np.stack([seeds, partner * size + rng.integers(size // 2, size=seeds.size)])]
        edges += [
            np.stack(
                [
                    rng.choice(inner, 3 * size),
                    neighbour * size + rng.integers(size // 2, size=3 * size),
                ]
            )
        ]
        train += [seeds]
    return community_graph(count * size) | {
        "edge_index": np.hstack(edges),
        "train_idx": np.hstack(train),
        "valid_idx": np.arange(2),
        "test_idx": np.arange(2, 4),
    }


@pytest.mark.parametrize("method", ["metis", "stream"])
def test_the_cut_spares_the_edges_that_are_drawn_and_not_the_most_edges(tmp_path, method):
    arrays = write_arrays(tmp_path / "in", communities_of_unequal_reach(4, 200))
    cuts, exchanged = [], []
    for name, options in {"plain": [], "weighed": ["--presample", *JOB]}.items():
        dataset = tmp_path / name
        cut = ["--parts", 2, "--method", method, *options]
        cuts.append(mqgnn_json("partition", arrays, "-o", dataset, *cut)["edge_cut"])
        job = [*JOB, "--strategy", "split", "--steps", 26, "--no-eval"]
        summary = mqgnn_json("train", dataset, "-o", tmp_path / f"{name}-run", *job, ranks=2)
        exchanged.append(summary["exchanged_rows"])
    rows = [load["rows"] for load in summary["rank_loads"]]
    assert cuts[1] > cuts[0]
    assert exchanged[1] < 0.7 * exchanged[0]
    assert max(rows) < 1.1 * np.mean(rows)
    assert stored_edges(tmp_path / "plain") == stored_edges(tmp_path / "weighed")
    assert read_manifest(dataset)["method"] == f"{method}+presample"


@pytest.mark.parametrize("kind", ["types", "no labels", "directed", "no edges"])
def test_any_graph_is_cut_evenly_and_always_in_the_same_way(tmp_path, kind):
    arrays = community_graph(300)
    if kind == "types":
        shop_graph(tmp_path / "in", 200, 100)
    elif kind == "no labels":
        write_arrays(tmp_path / "in", {"edge_index": arrays["edge_index"]})
    else:
        edges = arrays["edge_index"][:, : 0 if kind == "no edges" else None]
        write_arrays(tmp_path / "in", arrays | {"edge_index": edges})
    job = ["--presample", "--fanout", "2,-1", *(["--directed"] if kind == "directed" else [])]
    first, second = (partition(tmp_path / "in", tmp_path / name, 3, *job) for name in "ab")
    assert read_manifest(first) == read_manifest(second)
    sizes = [np.load(first / f"part-{part}/node.column.ordinal.npy").size for part in range(3)]
    assert max(sizes) <= 1.06 * np.mean(sizes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fanout", "5,5"], "--fanout goes with --presample"),
        (["--presample", "--method", "hash"], "only --method metis and stream"),
    ],
)
def test_options_that_would_do_nothing_are_refused(arrays, tmp_path, options, message):
    assert message in refusal("partition", arrays, "-o", tmp_path / "set", "--parts", 2, *options)
