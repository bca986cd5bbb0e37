"""Ids that a spreadsheet or a data frame has changed."""

import pyarrow as pa
import pyarrow.parquet
import pytest

TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]


@pytest.mark.parametrize("damaged", ["NULL", "\\N", "nan", "#N/A", "1.29403E+18"])
def test_a_damaged_id_is_refused_dropped_or_taken_as_written(folder, damaged):
    folder.write({"e.csv": f"src,dst\na,b\nb,{damaged}\na,{damaged}\n"})
    assert f'e.csv:3: the id "{damaged}"' in folder.refusal("--edges", "e.csv")
    for choice, ids in (("drop", ["a", "b"]), ("keep", ["a", "b", damaged])):
        folder.cut("--edges", "e.csv", "--damaged-ids", choice)
        assert folder.column("id") == ids


def test_so_is_one_in_a_table_of_nodes(folder):
    folder.write({"e.csv": "src,dst\na,b\n", "n.csv": "id,x\na,1\nNULL,2\nb,3\nNULL,4\n"})
    assert 'n.csv:3: the id "NULL"' in folder.refusal(*TABLES)
    folder.cut(*TABLES, "--damaged-ids", "drop", "--no-standardize")
    assert folder.features() == {"x": [1, 3]}


def test_doubles_are_ids_only_while_they_hold_every_whole_number(folder):
    def write(large):
        table = pa.table({"src": [1.0, 2.0], "dst": [2.0, float(large)]})
        pyarrow.parquet.write_table(table, folder.path / "e.parquet")

    write(2**53 - 1)
    folder.cut("--edges", "e.parquet")
    assert folder.column("id") == [1, 2, 2**53 - 1]
    write(2**53 + 2)
    assert "--damaged-ids" in folder.refusal("--edges", "e.parquet")


@pytest.mark.parametrize("words", [TABLES, TABLES[:2], [*TABLES, "--unknown-nodes", "drop"]])
def test_two_point_zero_meets_two_only_by_an_option(folder, words):
    folder.write({"e.csv": "src,dst\n1,2.0\n2,3.0\n", "n.csv": "id,x\n1,0\n2,1\n3,0\n"})
    assert "--float-ids join" in folder.refusal(*words)
    assert folder.cut(*words, "--float-ids", "join")["edges"] == 4
    assert folder.column("id") == [1, 2, 3]


def test_and_it_is_the_same_category(folder):
    folder.write({"e.csv": "src,dst\na,b\n", "n.csv": "id,zone\na,2\nb,2.0\nc,3\n"})
    folder.cut(*TABLES, "--categorical-columns", "zone")
    assert folder.features() == {"zone=2": [1, 1, 0], "zone=3": [0, 0, 1]}


def test_an_id_in_two_forms_of_unicode_is_not_two_nodes(folder):
    folder.write({"e.csv": "src,dst\nzoë,bo\n", "y.csv": "id,label\nzoe\u0308,p\nbo,q\n"})
    job = ["--edges", "e.csv", "--labels", "y.csv"]
    assert "in one form of Unicode" in folder.refusal(*job)
    assert folder.cut(*job, "--damaged-ids", "keep")["nodes"] == 3


def test_a_node_that_a_table_of_features_lacks_is_named(folder):
    folder.write({"e.csv": "src,dst\na,b\n", "x.csv": "id,x\na,1\n"})
    assert 'x.csv has no row for node "b"' in folder.refusal("e.csv", "--features", "x.csv")
