"""Input that invites a wrong guess is read rightly, pointed out, or refused."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

BOM = "\ufeff"


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("1 2\n# comment\n2 3\n", [1, 2, 3]),
        ("1\t2\n2\t3\n% Nodes: 3\n", [1, 2, 3]),
        ("#From\tTo edge\n1\t2\n#more\n2\t3\n", [1, 2, 3]),
        ("source,target\na,b\n# removed, see ticket\nb,c\n", ["a", "b", "c"]),
        ('source,target\n"# 1",b\n#,b\n', ["# 1", "b", "#"]),
        ("#ai,#ml\nbo,#ai\n#ml,al\n", ["#ai", "#ml", "bo", "al"]),
        ("# Tags\nbo,#ai\n#ml,bo\n", ["bo", "#ai", "#ml"]),
        ("1 2 0,5\n2 3 0,7\n", [1, 2, 3]),
        ("1, 2\n2, 3\n", [1, 2, 3]),
        ('src,dst,note\n1,2,"Dear Bo\nred, green, blue\nyours, truly, Al"\n', [1, 2]),
        (f"{BOM}source,target\na,b\n{BOM}source,target\nb,c\n", ["a", "b", "c"]),
    ],
)
def test_only_edges_become_edges(folder, text, ids):
    folder.write({"e.csv": text}).cut("--edges", "e.csv")
    assert folder.column("id") == ids


def test_an_unknown_header_under_a_title_must_be_named(folder):
    folder.write({"e.csv": "Edges,2024\nu,v\n1,2\n2,3\n"})
    assert "e.csv:2" in folder.refusal("--edges", "e.csv")
    folder.cut("--edges", "e.csv", "--source-column", "u", "--target-column", "v")
    assert folder.column("id") == [1, 2, 3]


def test_columns_named_after_the_types_are_matched_to_them(folder):
    schema = '[nodes.user]\n[nodes.item]\n[edges.buys]\nfile="b.csv"\nsource="user"\ntarget="item"'
    folder.write({"s.toml": schema, "b.csv": "item,user_id\n10,1\n20,1\n"})
    assert 'from "user_id" to "item"' in folder.log("--schema", "s.toml")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["[0, 1, 0]", "[1, 0, 0]", "[0, 0, 1]"], [1, 0, 2]),
        (["[0, 1]", "[1, 1]", "[0, 0]"], [[0, 1], [1, 1], [0, 0]]),
        (["[0, 1]", "[1]", "[0]"], [[1, 1], [0, 1], [1, 0]]),
    ],
)
def test_equally_long_lists_of_bits_have_a_place_for_each_class(folder, cells, labels):
    rows = "".join(f'{node},"{cell}"\n' for node, cell in enumerate(cells))
    folder.write({"e.csv": "0,1\n", "n.csv": "id,label\n" + rows})
    folder.cut("--edges", "e.csv", "--nodes", "n.csv")
    assert folder.column("label") == labels


def test_json_values_are_not_taken_for_indices(folder):
    folder.write({"e.csv": "0,1\n", "x.json": '{"0": [0, 1, 1], "1": [1, 0, 0]}'})
    assert "lists of 0 and 1" in folder.refusal("--edges", "e.csv", "--features", "x.json")


def test_nan_is_no_id(folder):
    table = pa.table({"source": [1, 2], "target": [2.0, np.nan]})
    pyarrow.parquet.write_table(table, folder.path / "e.parquet")
    assert "an id is empty" in folder.refusal("--edges", "e.parquet")


def test_a_replaced_label_column_is_no_feature(folder):
    folder.write({"e.csv": "0,1\n", "n.csv": "id,label,x\n0,1,5\n1,0,6\n", "l.txt": "a\nb\n"})
    folder.cut("--edges", "e.csv", "--nodes", "n.csv", "--labels", "l.txt")
    assert folder.column("features") == [[-1], [1]]


@pytest.mark.parametrize(
    ("edges", "words", "cause"),
    [
        ('src\tdst\n"a\tb\nc"\td\n', [], "stray quote"),
        ('src\tdst\tnote\na\tb\t"Great\nb\tc\tfine\nc\td\tfits 15"\n', [], "one field of 3 rows"),
        ('src,note,dst\na,"Great,b\nb,fine,c\nc,fits 15",d\n', [], "one field of 3 rows"),
        ("0,1\n", ["--nodes", "times.csv"], "32 bits round"),
    ],
)
def test_what_is_likely_a_slip_is_refused(folder, edges, words, cause):
    folder.write({"e.csv": edges, "times.csv": "id,born\n0,1700000001\n1,1700000002\n"})
    assert cause in folder.refusal("--edges", "e.csv", *words)


def test_parts_by_position_are_pointed_out_where_ids_have_another_order(folder):
    folder.write({"e.csv": "1,0\n", "parts.txt": "0\n1\n"})
    assert "not the order of their ids" in folder.log("e.csv", "--assignment", "parts.txt")


def test_a_dash_is_a_gap_and_does_not_make_words_of_a_column(folder):
    folder.write({"e.csv": "0,1\n", "n.csv": "id,x\n0,-\n1,?\n2,-\n3,4\n"})
    job = ["--edges", "e.csv", "--nodes", "n.csv", "--no-standardize"]
    assert "--fill-missing" in folder.refusal(*job)
    folder.cut(*job, "--fill-missing", "zero")
    assert folder.features() == {"x": [0, 0, 0, 4]}
