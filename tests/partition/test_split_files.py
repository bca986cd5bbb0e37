"""Which nodes the files of a split name."""

import numpy as np

from support.inputs import csv_of, ring

IDS = [3, 1, 0, 2]
FILES = {"e.csv": ring(IDS), "n.csv": csv_of({"id": IDS, "label": [0, 1, 0, 1]})}
TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]


def training(folder):
    return sorted(str(node) for node, split in folder.splits().items() if split == "train")


def test_where_no_file_lists_the_nodes_an_array_has_their_ids(folder):
    for array in (np.array([0, 1]), np.array([True, True, False, False])):
        folder.write(FILES | {"t.npy": array})
        folder.cut("--edges", "e.csv", "--labels", "n.csv", "--train-nodes", "t.npy")
        assert training(folder) == ["0", "1"]


def test_numbers_that_could_be_ids_or_rows_of_the_table_are_refused(folder):
    folder.write(FILES | {"t.npy": np.array([0, 1]), "mask.npy": np.array([1, 1, 0, 0])})
    assert "may hold ids of" in folder.refusal(*TABLES, "--train-nodes", "t.npy")
    folder.cut(*TABLES, "--train-nodes", "mask.npy")
    assert training(folder) == ["1", "3"]
    ids = [30, 10, 5, 20]
    folder.write({"e.csv": ring(ids), "n.csv": csv_of({"id": ids, "label": [0, 1, 0, 1]})})
    folder.cut(*TABLES, "--train-nodes", "t.npy")
    assert training(folder) == ["10", "30"]


def test_a_mask_in_text_is_not_taken_for_ids(folder):
    folder.write(FILES | {"mask.txt": "1\n0\n0\n1\n", "ids.txt": "1\n0\n"})
    assert "seems to be a mask" in folder.refusal(*TABLES, "--train-nodes", "mask.txt")
    folder.cut(*TABLES, "--train-nodes", "ids.txt")
    assert training(folder) == ["0", "1"]


def test_options_that_would_be_ignored_are_refused(folder):
    job = [*TABLES, "--train-nodes", "ids.txt"]
    folder.write(FILES | {"ids.txt": "1\n0\n"})
    assert "picks among masks" in folder.refusal(*job, "--split-index", 1)
    assert "cannot go with --split" in folder.refusal(*job, "--split", "0.5,0.5,0")
