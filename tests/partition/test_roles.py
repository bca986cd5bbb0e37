"""Each column of an input has one role, over all of its files, or the input is refused."""

import json
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from support.inputs import csv_of, ring

COUNT = 40
RNG = np.random.default_rng(0)
IDS = (RNG.permutation(COUNT) + 100).tolist()
COINS = RNG.integers(2, size=COUNT).tolist()
X = RNG.integers(9, size=COUNT).tolist()
TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]


@pytest.fixture
def folder(folder):
    return folder.write({"e.csv": ring(IDS)})


@pytest.mark.parametrize(
    "words",
    [
        ["--nodes", "n.csv"],
        ["--nodes", "n.csv", "--labels", "l.csv"],
        ["--nodes", "n.csv", "--labels", "n.csv"],
        ["--nodes", "n.csv", "--features", "n.csv"],
        ["--features", "n.csv", "--labels", "l.csv"],
        ["--features", "n.csv"],
    ],
)
def test_no_label_split_id_or_index_is_a_feature_from_any_file(folder, words):
    columns = {"": range(COUNT), "Unnamed: 0": range(COUNT), "id": IDS, "churn": COINS, "x": X}
    masks = {"train_mask": COINS, "test_mask": [1 - each for each in COINS], "shop_id": X[::-1]}
    labels = {"id": IDS[::-1], "churn": COINS[::-1]}
    folder.write({"n.csv": csv_of(columns | masks), "l.csv": csv_of(labels)})
    folder.cut("--edges", "e.csv", *words, "--label-column", "churn", "--no-standardize")
    assert folder.features() == {"x": X} and folder.column("label") == COINS
    assert list(folder.splits().values()) == [("test", "train")[each] for each in COINS]


def test_a_column_with_such_a_name_is_a_feature_if_it_is_listed(folder):
    folder.write({"n.csv": csv_of({"id": IDS, "index": X, "y": X[::-1]})})
    folder.cut(*TABLES, "--feature-columns", "index", "--no-standardize")
    assert folder.features() == {"index": X}


@pytest.mark.parametrize(
    ("copy", "words"),
    [
        (COINS, []),
        ([7 - 3 * each for each in COINS], []),
        ([("no", "yes")[each] for each in COINS], ["--categorical-columns", "left"]),
    ],
)
def test_a_feature_that_is_the_label_over_again_is_refused(folder, copy, words):
    folder.write({"n.csv": csv_of({"id": IDS, "x": X, "left": copy, "label": COINS})})
    assert "the feature left is the label over again" in folder.refusal(*TABLES, *words)
    assert folder.cut(*TABLES, "--ignore-columns", "left")["features"] == 1


def test_so_is_a_column_of_an_array_and_a_row_number_in_a_table_sorted_by_label(folder):
    arrays = {"edges.npy": np.array([[0, 1, 2], [1, 2, 3]]), "y.npy": np.array(COINS)}
    folder.write({f"in/{name}": each for name, each in arrays.items()})
    folder.write({"in/x.npy": np.column_stack([X, COINS])})
    assert "is the label over again" in folder.refusal("in")
    folder.write({"n.csv": csv_of({"id": IDS, "nr": range(COUNT), "label": sorted(COINS)})})
    assert "the feature nr numbers the rows" in folder.refusal(*TABLES)


@pytest.mark.parametrize(
    ("heading", "names"), [("customer_id", IDS), ("who", [f"n{each}" for each in IDS])]
)
def test_a_side_table_is_joined_by_id_or_refused(folder, heading, names):
    side = {heading: names[::-1], "x": X[::-1], "z": X}
    folder.write({"e.csv": ring(names), "x.csv": csv_of(side)})
    job = ["--edges", "e.csv", "--features", "x.csv", "--no-standardize"]
    assert "--id-column" in folder.refusal(*job)
    folder.write({"n.csv": csv_of({heading: names})})
    folder.cut(*job, "--nodes", "n.csv", "--id-column", heading)
    assert folder.features() == {"x": X, "z": X[::-1]}


def test_ids_under_any_heading_or_none_are_no_feature(folder):
    job = ["--edges", "e.csv", "--features", "x.csv", "--no-standardize"]
    for ids, header in product((IDS, [each - 100 for each in IDS]), (True, False)):
        folder.write({"e.csv": ring(ids), "x.csv": csv_of({"kunde": ids, "x": X}, header)})
        cause = "--id-column" if header or 0 in ids else "whose nodes are numbered 0 to 39"
        assert cause in folder.refusal(*job)
        folder.cut(*job, "--id-column", 1)
        assert (folder.column("id"), folder.column("features")) == (ids, [[each] for each in X])


@pytest.mark.parametrize(
    ("option", "columns"),
    [("--features", {0: X, 1: X[::-1]}), ("--labels", {0: COINS}), ("--labels", {"y": COINS[1:]})],
)
def test_a_side_table_without_ids_needs_a_row_for_each_node(folder, option, columns):
    """pandas calls unnamed columns 0 and 1."""
    folder.write({"side.csv": csv_of(columns)})
    assert "side.csv" in folder.refusal("--edges", "e.csv", option, "side.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("paris\tcapital_of\tfrance\nrome\tcapital_of\titaly\nrome\tin\titaly\n", "triples"),
        ("0,1,1\n1,0,0\n1,0,0\n", "a matrix"),
        ("0,1,0,0,1\n1,0,1,0,0\n0,1,0,1,0\n0,0,1,0,1\n1,0,0,1,0\n", "a matrix"),
        ("1 2 3\n2 3 4\n3 4 1\n4 1 2\n", "adjacency lists"),
        ("0,1\n17,23\n23,42\n", "could be a header or an edge"),
    ],
)
def test_a_table_that_may_be_no_list_of_edges_is_refused(folder, text, cause):
    assert cause in folder.write({"e.csv": text}).refusal("--edges", "e.csv")


def test_its_ends_can_be_named_by_their_places(folder):
    folder.write({"e.tsv": "paris\tin\tfrance\nrome\tin\titaly\nrome\tnear\tparis\n"})
    folder.cut("--edges", "e.tsv", "--source-column", 1, "--target-column", 3, "--header", "no")
    assert folder.column("id") == ["paris", "france", "rome", "italy"]


def test_a_user_and_a_film_with_one_number_are_two_nodes(folder):
    folder.write({"e.csv": "userId,movieId\n7,7\n7,8\n9,7\n"})
    assert "--source-type and --target-type" in folder.refusal("--edges", "e.csv")
    for target, nodes in (("film", 4), ("user", 3)):
        types = ["--source-type", "user", "--target-type", target]
        assert folder.cut("--edges", "e.csv", *types)["nodes"] == nodes
    for headings in ("follower,followee", "user_id,friend_id", "node1,node2"):
        folder.write({"e.csv": f"{headings}\n7,8\n9,7\n"})
        assert folder.cut("--edges", "e.csv")["nodes"] == 3


def test_a_row_with_the_label_zero_is_no_link(folder):
    folder.write({"e.csv": "src,dst,label\na,b,1\nb,c,0\nc,d,1\n"})
    assert "e.csv:3: the label is 0" in folder.refusal("--edges", "e.csv")
    for choice, edges in (("drop", 4), ("keep", 6)):
        assert folder.cut("--edges", "e.csv", "--negative-edges", choice)["edges"] == edges


def test_opposite_edges_keep_their_weights_and_repeats_that_differ_stay_apart(folder):
    rows = "src,dst,weight\na,b,10\nb,a,1\nb,c,2\nb,c,2\n"
    folder.write({"e.csv": rows}).cut("--edges", "e.csv")
    assert folder.edges("weight") == [(0, 1, 10), (1, 0, 1), (1, 2, 2), (2, 1, 2)]
    folder.write({"e.csv": rows + "b,c,5\n"}).cut("--edges", "e.csv", "--directed")
    assert folder.edges("weight") == [(0, 1, 10), (1, 0, 1), (1, 2, 2), (1, 2, 2), (1, 2, 5)]
    refusal = folder.refusal("--edges", "e.csv", "--repeats", "merge")
    assert '"b" to "c" is repeated with different weights' in refusal
    folder.cut("--edges", "e.csv", "--merge-weights", "max", "--directed")
    assert folder.edges("weight") == [(0, 1, 10), (1, 0, 1), (1, 2, 5)]
    folder.write({"e.csv": ring(IDS)})
    assert "these have none" in folder.refusal("--edges", "e.csv", "--merge-weights", "max")


def test_sparks_vectors_and_hives_folders_are_columns(folder):
    dense = {"type": 1, "size": None, "indices": None, "values": [0.5, 0, 2]}
    sparse = {"type": 0, "size": 3, "indices": [1], "values": [4.0]}
    for split, node, vector in (("train", "a", dense), ("test", "b", sparse)):
        (folder.path / f"nodes/split={split}").mkdir(parents=True)
        table = pa.table({"id": [node], "label": ["p"]}).append_column(
            "v", pa.array([dense, sparse, vector])[2:]
        )
        pyarrow.parquet.write_table(table, folder.path / f"nodes/split={split}/part-0.parquet")
    folder.write({"e.csv": "src,dst\na,b\n"})
    for nodes in ("nodes", "nodes/*/*.parquet"):
        folder.cut("--edges", "e.csv", "--nodes", nodes, "--no-standardize")
        assert folder.splits() == {"b": "test", "a": "train"}
        assert folder.column("features") == [[0, 4, 0], [0.5, 0, 2]]


@pytest.mark.parametrize(
    ("files", "words", "name"),
    [
        (
            {"t/_delta_log/0.json": json.dumps({"remove": {}}), "t/part-0.csv": "src,dst\na,b\n"},
            ["--edges", "t"],
            "Delta",
        ),
        (
            {"a.csv": "_id,_labels,_start,_end,_type\n0,:P,,,\n1,:P,,,\n,,0,1,KNOWS\n"},
            ["a.csv"],
            "APOC",
        ),
        ({"v.emb": "2 2\n100 0.5 1\n101 2 3\n"}, ["e.csv", "--features", "v.emb"], "word2vec"),
    ],
)
def test_an_export_that_is_not_read_is_named(folder, files, words, name):
    assert name in folder.write(files).refusal(*words)
