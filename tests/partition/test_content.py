"""Types, weights, kinds of label, sets of graphs, and text."""

import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json
from support.graphs import read_part

SCHEMA = """
[nodes.user]
file = "users.csv"
label-column = "tier"

[nodes.item]
features = "items.npy"

[edges.buys]
file = "buys.csv"
source = "user"
target = "item"
source-column = "who"
target-column = "what"
weight-column = "times"

[edges.follows]
file = "follows.csv"
source = "user"
target = "user"
directed = true
"""
SHOP = {
    "schema.toml": SCHEMA,
    "users.csv": "id,age,tier\n1,30,gold\n0,40,free\n",
    "items.npy": np.arange(9).reshape(3, 3),
    "buys.csv": "what,who,times\n1,1,4\n2,0,1\n",
    "follows.csv": "source,target\n0,1\n",
}
TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]


@pytest.mark.parametrize("parts", [1, 3])
def test_each_type_has_its_own_ids_and_features(folder, parts):
    report = folder.write(SHOP).cut("--schema", "schema.toml", "--parts", parts)
    assert folder.column("id") == [1, 0, 0, 1, 2]
    assert folder.column("user.features") == [[-1], [1]]
    assert folder.column("item.features") == SHOP["items.npy"].tolist()
    assert folder.column("user.label") == [1, 0]
    assert list(report["edge_types"]) == ["buys", "rev_buys", "follows"]
    expected = [(0, 3, 0, 4), (1, 0, 2, 1), (1, 4, 0, 1), (3, 0, 1, 4), (4, 1, 1, 1)]
    assert folder.edges("type", "weight") == expected


def test_servers_describe_a_typed_dataset_as_its_folder_does(folder, processes):
    report = folder.write(SHOP).cut("--schema", "schema.toml", "--parts", 2)
    served = mqgnn_json("info", processes.serve(folder.dataset, "0,1").address)
    for key in ("node_types", "edge_types", "degrees", "part_sizes"):
        assert served[key] == report[key]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label-column", "lable-column", 'schema.toml:4: there is no key "lable-column"'),
        ('target = "item"', 'target = "film"', 'the node type "film", which is not declared'),
        ('source = "user"\n', "", "[edges.buys] needs a file, and the node types"),
        ("nodes.item", 'nodes."../item"', "use up to 100 letters"),
        ("edges.follows", "edges.rev_buys", "two types of edge are called rev_buys"),
        ("true", "1", "expected true or false"),
    ],
)
def test_a_bad_schema_is_refused_with_the_place(folder, old, new, message):
    folder.write(SHOP | {"schema.toml": SCHEMA.replace(old, new, 1)})
    assert message in folder.refusal("--schema", "schema.toml")


def test_recbole_users_and_items_do_not_share_ids(folder):
    inter = "user_id:token\titem_id:token\trating:float\n1\t1\t5\n2\t1\t3\n"
    folder.write({"in/x.inter": inter, "in/x.item": "item_id:token\tprice:float\n1\t9.5\n"})
    assert list(folder.cut("in", "--no-standardize")["node_types"]) == ["user", "item"]
    assert folder.edges() == [(0, 2), (1, 2), (2, 0), (2, 1)]
    assert folder.column("item.features") == [[9.5]]


def test_a_typed_folder_of_ogb_keeps_its_types_and_split(folder):
    files = {
        "raw/num-node-dict.csv": "author,paper\n2,3\n",
        "raw/triplet-type-list.csv": "author,writes,paper\n",
        "raw/relations/author___writes___paper/edge.csv": "0,2\n1,0\n",
        "raw/relations/author___writes___paper/num-edge-list.csv": "2\n",
        "raw/node-feat/paper/node-feat.csv": "1,2\n3,4\n5,6\n",
        "raw/node-label/paper/node-label.csv": "0\n1\n0\n",
        "split/time/paper/train.csv": "2\n",
    }
    report = folder.write({f"in/{name}": text for name, text in files.items()}).cut("in")
    assert folder.edges() == [(0, 4), (1, 2), (2, 1), (4, 0)]
    assert folder.column("paper.features") == [[1, 2], [3, 4], [5, 6]]
    assert (report["train_nodes"], report["test_nodes"]) == (1, 0)


@pytest.mark.parametrize(("merge", "weight"), [("max", 3), ("sum", 5.5)])
def test_weights_of_repeated_edges_are_merged(folder, merge, weight):
    folder.write({"e.csv": "src;dst;weight\na;b;2,5\na;b;3\nb;c;0,25\n"})
    folder.cut("e.csv", "--merge-weights", merge, "--parts", 2)
    assert folder.edges("weight") == [(0, 1, weight), (1, 0, weight), (1, 2, 0.25), (2, 1, 0.25)]
    assert not folder.cut("e.csv", "--weight-column", "none")["weighted"]


@pytest.mark.parametrize(
    ("cells", "options", "stored", "counts"),
    [
        (["10", "9.0", "9"], [], [1, 0, 0], {"9": 2, "10": 1}),
        (["none", "b", "NA"], [], [1, 0, -1], {"b": 1, "none": 1}),
        (["a;b", "b", ""], [], [[1, 1], [0, 1], [0, 0]], {"a": 1, "b": 2}),
        (['"[2, 1]"', "[]", "[1]"], [], [[1, 1], [0, 0], [1, 0]], {"1": 2, "2": 1}),
        (["a;b", "b", ""], ["--label-kind", "class"], [0, 1, -1], {"a;b": 1, "b": 1}),
        (["0.5", "-2", ""], [], [0.5, -2, np.nan], {}),
        (["1", "2", "3"], ["--label-kind", "number"], [1, 2, 3], {}),
    ],
)
def test_labels_are_classes_several_or_numbers(folder, cells, options, stored, counts):
    nodes = "id,label\n" + "".join(f"{node},{cell}\n" for node, cell in enumerate(cells))
    report = folder.write({"e.csv": "src,dst\n0,1\n", "n.csv": nodes}).cut(*TABLES, *options)
    np.testing.assert_array_equal(folder.column("label"), stored)
    assert report["label_counts"] == counts


def test_text_paths_and_categories_are_kept(folder):
    nodes = 'id,bio,photo,city\na,"Hi,\nthere",a.png,Rome\nb,,b.png,Lima\nc,é,,\n'
    folder.write({"e.csv": "src,dst\na,b\n", "n.csv": nodes})
    named = ["--text-column", "bio", "--path-column", "photo", "--categorical-columns", "city"]
    assert "2 (city=Lima, city=Rome)" in folder.log(*TABLES, *named, "--parts", 2)
    assert folder.column("text") == ["Hi,\nthere", "", "é"]
    assert folder.column("path") == ["a.png", "b.png", ""]
    assert folder.column("features") == [[0, 1], [1, 0], [0, 0]]
    assert "there is none; pass --nodes" in folder.refusal("e.csv", *named)


def test_a_set_of_graphs_is_split_by_graph(folder):
    files = {
        "num-node-list": "3\n" * 10,
        "num-edge-list": "1\n" * 10,
        "edge": "0,2\n" * 10,
        "graph-label": "0\n1\n" * 5,
    }
    folder.write({f"in/raw/{name}.csv": text for name, text in files.items()}).cut(
        "in", "--directed"
    )
    assert folder.edges() == [(first, first + 2) for first in range(0, 30, 3)]
    assert folder.column("graph") == [node // 3 for node in range(30)]
    assert folder.column("label") == [node // 3 % 2 for node in range(30)]
    training = read_part(folder.dataset, 0, "node.train.nodes")
    assert set(np.unique(training // 3, return_counts=True)[1]) == {3} and 15 < len(training) < 30


def test_graphs_of_dgl_may_reuse_ids(folder):
    files = {
        "in/meta.yaml": "edge_data: [{file_name: e.csv}]\nnode_data: [{file_name: n.csv}]",
        "in/n.csv": "graph_id,node_id\n0,0\n0,1\n1,0\n1,1\n",
        "in/e.csv": "graph_id,src_id,dst_id\n1,1,0\n",
    }
    folder.write(files).cut("in", "--directed")
    assert (folder.edges(), folder.column("graph")) == ([(3, 2)], [0, 0, 1, 1])


def test_info_gives_degrees_label_counts_and_each_part(folder):
    edges = "src,dst\na,b\na,c\na,d\n"
    folder.write(
        {"e.csv": edges, "n.csv": "id,label\na,x\nb,y\nc,y\nd,\ne,\n", "p": "0\n0\n1\n1\n1\n"}
    )
    folder.cut(*TABLES, "--assignment", "p")
    info = mqgnn_json("info", folder.dataset)
    assert info["degrees"] == {"least": 0, "median": 1, "percentile_99": 3, "most": 3, "none": 1}
    assert info["label_counts"] == {"x": 1, "y": 2}
    sizes = [(part["nodes"], part["balance"], part["edge_cut"]) for part in info["part_sizes"]]
    assert sizes == [(2, 0.8, 0.5), (3, 1.2, 1)]
    on_disk = sum(file.stat().st_size for file in (folder.dataset / "part-1").iterdir())
    assert info["part_sizes"][1]["bytes"] == on_disk
    assert "0.80   50.0%" in mqgnn("info", folder.dataset).stdout
