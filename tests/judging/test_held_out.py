"""A model is never scored on what it was trained on, unless that is asked for."""

import pytest

from support import events
from support.commands import mqgnn, mqgnn_json, partition, refusal
from support.events import write
from support.graphs import community_graph, write_arrays


@pytest.mark.parametrize(
    ("split", "job"), [("--split", []), ("--link-split", ["--task", "link"])], ids=str
)
def test_evaluate_refuses_a_split_with_another_seed(tmp_path, split, job):
    arrays, run = write_arrays(tmp_path / "in", community_graph(200)), tmp_path / "run"
    first = partition(arrays, tmp_path / "a", 1, split, "0.8,0.1,0.1")
    summary = mqgnn_json("train", first, "-o", run, "--steps", 1, *job)
    other = partition(arrays, tmp_path / "b", 1, split, "0.8,0.1,0.1", "--seed", 1)
    assert "was trained on; partition it with --like RUN" in refusal("evaluate", run, other)
    alike = partition(arrays, tmp_path / "c", 2, "--like", run)
    assert mqgnn_json("evaluate", run, alike)["test"] == pytest.approx(summary["test"])
    if not job:
        whole = partition(arrays, tmp_path / "d", 1, "--like", run, "--split", "0,0,1")
        assert mqgnn_json("evaluate", run, whole)["examples"] == 200
        assert "also any that the model was trained on" in mqgnn("evaluate", run, whole).stderr


@pytest.mark.parametrize(
    ("times", "change", "cause"),
    [("none", ["--seed", 1], "drawn at random"), ("time", ["--split", "0.3,0.3,0.4"], "starts")],
)
def test_nor_are_labelled_edges_split_anew(tmp_path, times, change, cause):
    rows, run = events.payments(), tmp_path / "run"
    words = ["--edge-label-column", "label", "--time-column", times]
    first = events.dataset_of(rows, tmp_path / "a", *words)
    mqgnn("train", first, "-o", run, "--task", "edge", "--steps", 1)
    other = events.dataset_of(rows, tmp_path / "b", "--like", run, *change)
    assert cause in refusal("evaluate", run, other)
    warm = ["-o", tmp_path / "warm", "--task", "edge", "--init-from", run]
    assert cause in refusal("train", other, *warm)


def test_a_table_of_examples_stays_with_its_run(datasets, tmp_path):
    rows, run = [{"id": at, "label": at % 4} for at in range(600)], tmp_path / "run"
    table = ["--examples", write(tmp_path / "x.csv", rows)]
    mqgnn("train", datasets[1], "-o", run, *table, "--steps", 1)
    assert "pass such a one in --examples" in refusal("evaluate", run, datasets[1])
    warm = ["train", datasets[1], "-o", tmp_path / "warm", *table, "--init-from", run, "--steps", 1]
    assert "split otherwise" in refusal(*warm, "--seed", 1)
    mqgnn(*warm, "--overwrite")
    tested = write(tmp_path / "tested.csv", [row | {"split": "test"} for row in rows])
    assert "pass --split all" in refusal("evaluate", run, datasets[1], "--examples", tested)

    resumed = ["train", datasets[3], "-o", run, "--resume", "--steps"]
    mqgnn(*resumed, 2)
    write(tmp_path / "x.csv", [*rows[:-1], {"id": 599, "label": 0}])
    assert "other features, labels or splits" in refusal(*resumed, 3)


@pytest.mark.parametrize("job", [["embed", "--dim", 4], ["train", "--task", "link"]], ids=str)
def test_recommendations_are_scored_only_on_links_that_the_model_never_saw(tmp_path, job):
    arrays, run = write_arrays(tmp_path / "in", community_graph(200)), tmp_path / "run"
    split = ["--link-split", "0.8,0.1,0.1"]
    held = partition(arrays, tmp_path / "held", 1, *split)
    other = partition(arrays, tmp_path / "other", 1, *split, "--seed", 1)
    mqgnn(*job, held, "-o", run, "--steps", 1)
    asked = ["--top-k", 5, "-o", tmp_path / "best.csv", "--overwrite"]
    assert "recall" in mqgnn_json("predict", run, held, *asked)
    assert "recall" not in mqgnn_json("predict", run, other, *asked)


def test_vectors_of_all_links_are_no_start_for_scoring_some(arrays, datasets, tmp_path):
    mqgnn("embed", datasets[1], "-o", tmp_path / "run", "--steps", 1)
    held = partition(arrays, tmp_path / "held", 1, "--link-split", "0.8,0.1,0.1")
    warm = ["embed", held, "-o", tmp_path / "warm", "--init-from", tmp_path / "run"]
    assert "trained on links that this dataset holds out" in refusal(*warm)


def test_a_warm_start_remembers_the_examples_of_the_run_before(datasets, tmp_path):
    rows = [{"id": at, "label": at % 4} for at in range(600)]
    first, second = write(tmp_path / "a.csv", rows[:300]), write(tmp_path / "b.csv", rows[300:])
    job = ["train", datasets[1], "--steps", 1, "--examples"]
    mqgnn(*job, first, "-o", tmp_path / "a")
    mqgnn(*job, second, "-o", tmp_path / "b", "--init-from", tmp_path / "a")
    assert mqgnn_json("evaluate", tmp_path / "b", datasets[1], "--examples", first)["examples"] < 60
