"""PGLBox's files, and slots."""

import gzip

import pytest

from support.commands import mqgnn_json

LARGEST = 2**64 - 1
FILES = {
    "in/node_types/part-00000": "",
    "in/node_types/part-00001": f"user\t{LARGEST}\t11:1\t21:30,31\nitem\t7\nshop\t3\n",
    "in/node_types/part-00002.gz": gzip.compress(b"user\t7    11:0\r\nitem\t8\t101:2020\r\n"),
    "in/user2click2item/part-00000": "",
    "in/user2click2item/part-00001": f"{LARGEST}\t7\t0.5\n",
    "in/user2click2item/part-00002": "7\t8\t2 \n",
    "in/item2item_edges.txt": "7\t8\n",
    "in/metapath2vec.yaml": "epochs: 1\n",
    "in/train_nodes/part-00000": "user\t7\n",
}


def test_a_folder_is_read_as_it_is(folder):
    log = folder.write(FILES).log("in", "--parts", 2)
    assert 'left out 1 node of type "shop"' in log
    info = mqgnn_json("info", folder.dataset)
    assert (info["nodes"], info["edges"]) == (4, 6)
    assert folder.column("id") == ["7", "8", str(LARGEST), "7"]
    assert folder.column("user.slots") == ["11:1\t21:30,31", "11:0"]
    assert folder.column("item.slots") == ["", "101:2020"]
    assert {edge[2] for edge in folder.edges("weight")} == {0.5, 1, 2}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("in/node_types/part-00003", "user\t7\n", "part-00003:1: the user 7 is listed twice"),
        (
            "in/node_types/part-00003",
            f"\nuser\t{2**64}\n",
            "part-00003:2: expected a type and an unsigned 64-bit id",
        ),
        (
            "in/node_types/part-00003",
            "user\t9\t11\n",
            'part-00003:1: expected slot:value, and found "11"',
        ),
        ("in/user2item_train.txt", "7\t8\n", 'names the node type "item_train", but'),
        ("in/node_types/part-00000", "Nodes\n", "part-00000:1: expected a type and an"),
        ("in/item2item_edges.txt", "7\t8\n7\t9\n", 'item2item_edges.txt:2: node "9" is not in'),
    ],
)
def test_errors_name_the_line(folder, name, text, message):
    assert message in folder.write(FILES | {name: text}).refusal("in")


def test_other_folders_with_a_2_in_a_name_are_not_taken_for_it(folder):
    folder.write(
        {"in/edges2020.csv": "source,target\nann,bob\n", "in/ages.txt": "ann 30\nbob 40\n"}
    )
    assert folder.cut("in")["nodes"] == 2


def test_columns_of_a_table_become_slots(folder):
    nodes = 'id,city,tags,age\na,"Paris, TX",x;y,3\nb,,z|x,4\n'
    folder.write({"nodes.csv": nodes, "edges.csv": "source,target\na,b\n"})
    folder.cut("--edges", "edges.csv", "--nodes", "nodes.csv", "--slot-columns", "city,tags,age")
    assert folder.column("slots") == [
        "city:Paris  TX\ttags:x\ttags:y\tage:3",
        "tags:z\ttags:x\tage:4",
    ]
