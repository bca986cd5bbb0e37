import numpy as np
import pytest

from support.commands import mqgnn_json, partition, refusal
from support.graphs import read_column, read_manifest, read_part
from support.inputs import csv_of


def parts_by_id(dataset):
    ids = read_column(dataset, "id")
    return {
        ids[ordinal]: part
        for part in range(len(read_manifest(dataset)["parts"]))
        for ordinal in read_part(dataset, part, "node.column.ordinal")
    }


@pytest.mark.parametrize("method", ["metis", "stream"])
def test_known_nodes_keep_their_parts_and_the_cut_stays_good(folder, method):
    rng, nodes = np.random.default_rng(0), 10_000
    sources = rng.integers(nodes, size=6 * nodes)
    near = sources // 250 * 250 + rng.integers(250, size=sources.size)
    edges = np.stack([sources, np.where(rng.random(near.size) < 0.1, rng.permutation(near), near)])
    for name, own in (("old", edges[:, (edges % 100 != 0).all(0)]), ("new", edges[:, ::-1])):
        folder.write({f"{name}.csv": csv_of({"src": own[0], "dst": own[1]})})
    old = partition(folder.path / "old.csv", folder.path / "old", 8, "--method", method)
    fresh = folder.cut("new.csv", "--parts", 8, "--method", method)
    kept = folder.cut("new.csv", "--keep-parts", old)
    before, after = parts_by_id(old), parts_by_id(folder.dataset)
    assert len(before.items() & after.items()) > 0.95 * len(before) and len(after) == nodes
    assert kept["parts"] == 8 and kept["edge_cut"] < 1.1 * fresh["edge_cut"]
    assert np.bincount(list(after.values())).max() <= 1.05 * nodes / 8


def test_nodes_are_known_by_their_type_and_strangers_are_refused(folder):
    rows = "".join(f"{i},{(i + step) % 40}\n" for i in range(40) for step in (20, 21))
    types = ["--source-type", "user", "--target-type", "item"]
    folder.write({"e.csv": "a,b\n" + rows, "other.csv": "src,dst\nx,y\n"})
    old = partition(folder.path / "e.csv", folder.path / "old", 2, *types)
    assert "80 of 80 nodes" in folder.log("e.csv", *types, "--keep-parts", old)
    assert mqgnn_json("info", folder.dataset)["edge_cut"] == mqgnn_json("info", old)["edge_cut"]
    job = ["partition", folder.path / "other.csv", "-o", folder.path / "no", "--keep-parts", old]
    assert "none of this graph's nodes" in refusal(*job)
