"""What labels are, and which split a node is in."""

from collections import Counter

import numpy as np
import pytest

from support.commands import mqgnn
from support.inputs import csv_of, ring

TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]


def write(folder, labels, ids=None):
    ids = ids or [f"n{i}" for i in range(len(labels))]
    nodes = {"id": ids, "label": labels, "x": [sum(map(ord, each)) % 7 for each in ids]}
    return folder.write({"e.csv": "src,dst\nn0,n1\n", "n.csv": csv_of(nodes)})


@pytest.mark.parametrize("count", [12, 200])
def test_prices_are_neither_classes_nor_names(folder, count):
    prices = [1000 + 37 * i for i in range(count)]
    assert "--label-kind number" in write(folder, prices).refusal(*TABLES)
    folder.cut(*TABLES, "--label-kind", "number")
    assert folder.column("label") == prices


@pytest.mark.parametrize(
    ("labels", "mark"),
    [([0, 1, -1], "-1"), (["cat", "dog", "unknown"], "unknown"), (["EU", "APAC", "NA"], "NA")],
)
def test_a_mark_of_no_label_is_no_class(folder, labels, mark):
    assert f"--no-label={mark}" in write(folder, labels * 9).refusal(*TABLES)
    assert folder.cut(*TABLES, f"--no-label={mark}")["classes"] == 2
    assert folder.labels() == [str(labels[0]), str(labels[1]), None] * 9
    assert folder.cut(*TABLES, "--label-kind", "class")["classes"] == 3


@pytest.mark.parametrize("twins", [("Yes", "yes"), ("sí", "si\u0301")])
def test_a_class_in_two_spellings_is_refused(folder, twins):
    assert "is also written" in write(folder, [*twins, "no"] * 9).refusal(*TABLES)
    assert folder.cut(*TABLES, "--label-kind", "class")["classes"] == 3


def test_minus_one_and_one_are_two_classes(folder):
    assert write(folder, [-1, 1] * 9).cut(*TABLES)["classes"] == 2


def test_lists_of_real_numbers_are_no_classes(folder):
    assert "lists of numbers" in write(folder, ["[0.5, 1.25]", "[2.5, 0.1]"]).refusal(*TABLES)


def test_a_nodes_split_follows_from_the_seed_and_its_id(folder):
    ids = [f"n{i}" for i in range(1500)]

    def splits(ids, *options):
        write(folder, [int(each[1:]) % 2 for each in ids], ids).cut(*TABLES, *options)
        return folder.splits()

    first, grown = splits(ids[:1000]), splits(ids[::-1])
    assert first.items() <= grown.items()
    assert Counter(grown.values()) == pytest.approx(
        {"train": 1200, "valid": 150, "test": 150}, abs=40
    )
    assert splits(ids, "--seed", 1) != grown


def test_nor_does_it_move_when_whole_numbers_are_written_as_floating_point(folder):
    found = []
    for ids in ([str(i) for i in range(200)], [f"{i}.0" for i in range(200)]):
        write(folder, [0, 1] * 100, ids).write({"e.csv": ring(ids)})
        folder.cut(*TABLES, "--link-split", "0.8,0,0.2")
        found.append((list(folder.splits().values()), folder.edges()))
    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(3))
def test_each_split_gets_its_share_of_a_rare_class_and_like_keeps_them(folder, seed):
    labels = ["fraud" if i % 50 == 0 else "fine" for i in range(1000)]
    write(folder, labels[:500]).cut(*TABLES, "--seed", seed)
    first = folder.splits()
    assert Counter(list(first.values())[::50]) == {"train": 8, "valid": 1, "test": 1}
    if seed == 0:
        mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
        write(folder, labels).cut(*TABLES, "--like", "run")
        assert first.items() <= folder.splits().items()


def test_arrays_of_a_split_are_used_under_their_plain_names_or_refused(folder):
    arrays = {"edges": [[0, 1, 2], [1, 2, 3]], "y": [0, 1, 0, 1]}
    splits = {"train": [0, 1], "valid": [3], "test": [2]}
    np.savez(folder.path / "g.npz", **arrays, **splits)
    folder.cut("g.npz")
    assert folder.splits() == {0: "train", 1: "train", 2: "test", 3: "valid"}
    np.savez(folder.path / "g.npz", **arrays, my_test_set=[2])
    assert "my_test_set" in folder.refusal("g.npz")


@pytest.mark.parametrize(
    ("given", "classes"),
    [
        ([-2, -1, 0, 1], ["-2", "-1", "0", "1"]),
        ([-1, 1], ["-1", "1"]),
        ([-1, 0, 1], [None, "0", "1"]),
    ],
)
def test_only_a_single_negative_class_of_an_array_marks_no_label(folder, given, classes):
    folder.write({"in/edge_index.npy": np.array([[0], [1]]), "in/y.npy": np.array(given * 9)})
    folder.cut("in", "--label-kind", "class")
    assert folder.labels() == classes * 9
