"""Features, labels and repeats of edges without times."""

import gzip

import numpy as np
import pytest

from support.commands import mqgnn
from support.graphs import held_out, read_manifest, read_part
from support.inputs import csv_of


def test_a_reverse_is_added_only_where_the_input_lacks_it(folder):
    index, features = np.array([[2, 0, 1, 2], [1, 1, 0, 1]]), np.float32([[5], [6], [7], [4]])
    folder.write({"in/edge_index.npy": index, "in/edge_attr.npy": features}).cut("in")
    assert read_part(folder.dataset, 0, "edge.slots").tolist() == [1, 0, 2, 2, 1, 1]
    stored = read_part(folder.dataset, 0, "edge.column.features")
    assert stored.tolist() == [[7], [6], [5], [4], [5], [4]]
    assert folder.cut("in", "--repeats", "merge")["repeated_edges"] == 1
    assert folder.edges("features") == [(0, 1, [6]), (1, 0, [7]), (1, 2, [5]), (2, 1, [5])]
    assert folder.cut("in", "--edge-feature-columns", "none")["edges"] == 4


def test_a_dropped_edge_takes_its_row_with_it(folder):
    files = {"e.npy": np.array([[0, 9, 1], [1, 0, 2]]), "x.npy": np.float32([1, 2, 3])}
    folder.write(files | {"n.csv": "id\n0\n1\n2\n", "e.csv": "src,dst,x\n0,1,1\n9,0,?\n1,2,3\n"})
    words = ["--nodes", "n.csv", "--unknown-nodes", "drop", "--directed", "--no-standardize"]
    for edges in (["e.npy", "--edge-features", "x.npy"], ["e.csv", "--edge-feature-columns", "x"]):
        folder.cut("--edges", *edges, *words)
        assert folder.edges("features") == [(0, 1, [1]), (1, 2, [3])]


@pytest.mark.parametrize(("fill", "value"), [("mean", 4), ("zero", 0)])
def test_gaps_in_features_are_filled_on_request(folder, fill, value):
    folder.write({"e.npy": np.array([[0, 1, 2], [1, 2, 3]]), "x.npy": np.float32([3, np.nan, 5])})
    words = ["--edges", "e.npy", "--edge-features", "x.npy", "--directed"]
    assert "--fill-missing" in folder.refusal(*words)
    folder.cut(*words, "--fill-missing", fill)
    assert folder.edges("features") == [(0, 1, [3]), (1, 2, [value]), (2, 3, [5])]


def test_negative_weights_are_a_feature(folder):
    report = folder.write({"e.csv": "src,dst,weight\na,b,10\na,c,-10\n"}).cut("e.csv", "--directed")
    assert (report["weighted"], report["edge_features"]) == (False, ["weight"])
    assert folder.edges("features") == [(0, 1, [1]), (0, 2, [-1])]


def test_types_in_a_column_do_not_merge(folder):
    folder.write({"e.csv": "src,dst,type\na,b,likes\na,b,blocks\n"})
    assert folder.cut("e.csv", "--directed")["edge_features"] == ["type=blocks", "type=likes"]
    assert folder.edges("features") == [(0, 1, [0, 1]), (0, 1, [1, 0])]
    folder.write({"e.csv": "src,dst,type\na,b,likes\na,b,likes\n"})
    assert folder.cut("e.csv", "--directed")["edges"] == 1


@pytest.mark.parametrize("method", ["metis", "stream"])
def test_plain_repeats_are_kept_on_request_and_when_cut_again(folder, method):
    folder.write({"e.csv": "src,dst\n" + "a,b\nc,d\n" * 3 + "b,c\n"})
    folder.cut("e.csv", "--repeats", "keep", "--parts", 2, "--method", method)
    assert folder.edges().count((1, 0)) == 3
    mqgnn("partition", folder.dataset, "-o", folder.path / "again")
    assert (
        read_manifest(folder.path / "again")["content"] == read_manifest(folder.dataset)["content"]
    )


def test_labelled_edges_keep_their_split_in_any_order(folder):
    rows = [(f"n{i}", f"n{i // 3}", "pq"[i % 2]) for i in range(300)]
    splits = []
    for order in (rows, rows[::-1]):
        table = dict(zip(("src", "dst", "y"), zip(*order, strict=True), strict=True))
        report = folder.write({"e.csv": csv_of(table)}).cut("e.csv", "--edge-label-column", "y")
        edges = [edge[2:] for edge in folder.edges("reversed", "row", "split", "label")]
        assert all(label == -1 for back, _, _, label in edges if back)
        splits.append({order[row]: split for back, row, split, _ in edges if not back})
        assert all("pq"[label] == order[row][2] for back, row, _, label in edges if not back)
    assert splits[0] == splits[1]
    assert report["edges"] == 599
    assert 220 < report["train_edges"] < 260
    assert "edge_outcomes" not in report


def test_held_out_links_leave_with_their_features(folder):
    table = {"src": range(50), "dst": range(1, 51), "x": range(50)}
    words = ["--edge-feature-columns", "x", "--no-standardize", "--link-split", "0.5,0.25,0.25"]
    folder.write({"e.csv": csv_of(table)}).cut("e.csv", *words)
    held = held_out(folder.dataset, "valid") | held_out(folder.dataset, "test")
    both = [(i, i + 1, [i]) for i in range(50)] + [(i + 1, i, [i]) for i in range(50)]
    assert held
    assert folder.edges("features") == sorted(edge for edge in both if edge[:2] not in held)


def ogb(folder, files):
    raw = {f"ogb/raw/{name}.csv.gz": gzip.compress(text.encode()) for name, text in files.items()}
    return folder.write(raw).cut("ogb")


def test_ogbs_atoms_and_bonds_are_categories(folder):
    atoms = "".join(f"{number},0,0,0,0,0,0,0,0\n" for number in (5, 7, 5, 7))
    sizes = {"num-node-list": "2\n2\n", "num-edge-list": "1\n1\n", "graph-label": "0.5\n1.5\n"}
    files = {"node-feat": atoms, "edge": "0,1\n0,1\n", "edge-feat": "0,0,0\n3,0,1\n"}
    report = ogb(folder, sizes | files)
    assert report["edge_features"][:2] == ["bond_type=0", "bond_type=3"]
    assert folder.edges("features")[1:3] == [(1, 0, [1, 0, 1, 1, 0]), (2, 3, [0, 1, 1, 0, 1])]
    assert folder.features()["atomic_number=7"] == [0, 1, 0, 1]


def test_ogbs_proteins_get_the_means_of_their_edges(folder):
    sizes = {"num-node-list": "4\n", "num-edge-list": "2\n", "node-label": "0,1\n1,1\n1,0\n0,0\n"}
    ogb(folder, sizes | {"edge": "0,1\n1,2\n", "edge-feat": "0.5,1\n0.25,0\n"})
    assert folder.column("features") == [[0.5, 1], [0.375, 0.5], [0.25, 0], [0, 0]]
    assert "metric=auc" in read_manifest(folder.dataset)["transforms"][-1]["names"]


def test_the_weights_of_arrays_and_matrices_can_be_left_out(folder):
    matrix = "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 -3.5\n"
    arrays = {"in/edge_index.npy": np.array([[0], [1]]), "in/edge_weight.npy": np.float32([2])}
    folder.write(arrays | {"m.mtx": matrix})
    for source in ("in", "m.mtx"):
        assert not folder.cut(source, "--weight-column", "none")["weighted"]
        assert not list(folder.dataset.glob("part-0/edge.column.*"))


def test_an_added_loop_adds_nothing_to_a_nodes_own(folder):
    folder.write({"e.csv": "src,dst,weight\na,a,0.5\na,b,2\nb,a,3\n"})
    folder.cut("e.csv", "--self-loops", "add", "--merge-weights", "sum")
    assert folder.edges("weight") == [(0, 0, 0.5), (0, 1, 5), (1, 0, 5), (1, 1, 1)]


def test_held_out_links_have_no_part_in_the_scales(folder):
    links = {"src": range(100), "dst": range(100, 200), "x": np.arange(100) ** 2}
    folder.write({"e.csv": csv_of(links)})
    folder.cut("e.csv", "--edge-feature-columns", "x", "--link-split", "0.5,0.25,0.25")
    values = [value for *_, (value,) in folder.edges("features")]
    assert len(values) < 150 and [np.mean(values), np.std(values)] == pytest.approx(
        [0, 1], abs=1e-5
    )


def test_nor_have_later_events_of_another_type(folder):
    types = "".join(
        f'[edges.{name}]\nfile = "{name}.csv"\nsource = "n"\ntarget = "n"\n'
        'edge-feature-columns = "x"\n'
        for name in ("a", "b")
    )
    log = csv_of({"src": [1] * 4, "dst": [2] * 4, "time": [1, 2, 3, 4], "x": [2, 4, 50, 90]})
    folder.write({"s.toml": f"[nodes.n]\n{types}", "a.csv": log, "b.csv": log})
    folder.cut("--schema", "s.toml", "--link-type", "a", "--split-at", "3,4")
    scales = [t for t in read_manifest(folder.dataset)["transforms"] if t.get("names") == ["x"]]
    assert [each["values"] for each in scales] == [[3, 1], [3, 1]]
