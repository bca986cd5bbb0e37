"""An example sees only what was known at its time."""

import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json
from support.events import (
    COLUMNS,
    JOB,
    NODES,
    TYPES,
    answers,
    dataset_of,
    examples,
    node_table,
    payment,
    payments,
    with_another_future,
    write,
)

EDGE, LINK = ["--task", "edge"], ["--task", "link"]
JOBS = {
    "edges": ([], EDGE),
    "edges, two hops of uniform draws": ([], [*EDGE, "--fanout", "4,3", "--history", "uniform"]),
    "edges of two types, by attention": (TYPES, [*EDGE, "--model", "gat", "--fanout", "4,3"]),
    "edges with features of nodes": (["NODES"], [*EDGE, "--model", "gin", "--fanout", "3,3"]),
    "links": ([], LINK),
    "links of two types in a window": (TYPES, [*LINK, "--fanout", "5,2", "--window", 60]),
    "directed links": (["--directed"], [*LINK, "--model", "transformer", "--decoder", "dot"]),
    "examples, by degrees": (["NODES"], ["EXAMPLES", "--model", "gcn"]),
    "examples of two types": (TYPES, ["EXAMPLES", "--target-type", "user"]),
    "nodes with times": (["TIMED"], []),
}


def filled(words, folder):
    files = {
        "NODES": lambda: ["--nodes", node_table(folder / "nodes.csv")],
        "TIMED": lambda: ["--nodes", node_table(folder / "nodes.csv", timed=True)],
        "EXAMPLES": lambda: ["--examples", examples(folder / "examples.csv")],
    }
    return [each for word in words for each in (files[word]() if word in files else [word])]


@pytest.mark.parametrize("job", JOBS)
def test_another_future_moves_no_bit_of_an_output(job, tmp_path):
    reading, training = (filled(words, tmp_path) for words in JOBS[job])
    rows, run, rng = payments(), tmp_path / "run", np.random.default_rng(len(job))
    graph = dataset_of(rows, tmp_path / "graph", *COLUMNS, *reading)
    mqgnn("train", graph, "-o", run, *JOB, *training)
    asked = rows[:400]
    if "--task" not in training:
        asked = [{"id": row["source"], "time": row["time"]} for row in asked]
    times = np.array([row["time"] for row in asked])
    before = answers(run, graph, asked)
    for moment in rng.choice(times[(times > 50) & (times < 250)], 2):
        future = with_another_future(rows, moment, rng)
        if "--nodes" not in reading:
            future.insert(0, payment(rng, moment) | {"source": "new", "target": "newer"})
        like = ["--like", run, "--parts", 3, *(reading if "--nodes" in reading else [])]
        after = answers(run, dataset_of(future, tmp_path / "other", *like), asked)
        assert before[times <= moment].tobytes() == after[times <= moment].tobytes()
        assert (before != after)[times > moment].any(axis=-1).mean() > 0.5


def test_the_test_period_moves_no_bit_of_the_model(tmp_path):
    rows, models = payments(), []
    later = with_another_future(rows, 250, np.random.default_rng(0))
    for name, log in {"one": rows, "other": later}.items():
        nodes = ["--nodes", node_table(tmp_path / "nodes.csv"), "--split-at", "200,250"]
        graph = dataset_of(log, tmp_path / name, *COLUMNS, *nodes)
        mqgnn("train", graph, "-o", tmp_path / f"{name}-run", *JOB, *EDGE, "--fanout", "4,3")
        asked = [row for row in rows if row["time"] <= 250]
        models.append(answers(tmp_path / f"{name}-run", graph, asked))
    assert models[0].tobytes() == models[1].tobytes()


def test_a_label_is_an_input_only_once_its_delay_has_passed(tmp_path):
    rows, run = payments(), tmp_path / "run"
    graph = dataset_of(rows, tmp_path / "graph", *COLUMNS, "--label-delay", 30)
    mqgnn("train", graph, "-o", run, *JOB, *EDGE)
    other = {"ok": "bad", "bad": "ok"}
    flipped = [
        row | {"label": other[row["label"]], "loss": 99} if row["time"] >= 100 else row
        for row in rows
    ]
    changed = dataset_of(flipped, tmp_path / "other", "--like", run)
    first = min((row for row in rows if row["time"] >= 100), key=lambda row: row["time"])
    asked = [first | {"time": first["time"] + age} for age in (1, 30, 30.5)]
    same = answers(run, graph, asked) == answers(run, changed, asked)
    assert same.all(axis=1).tolist() == [True, True, False]


def coin_flips(count, delay):
    """A flip of a sender, and an event of its own that tells it, `delay` later."""
    rng, rows = np.random.default_rng(0), []
    for at, flip in enumerate(rng.integers(2, size=count)):
        edge = {"source": f"s{at}", "target": f"t{at % NODES}", "time": 10 * at}
        telling = edge | {"target": "teller", "time": 10 * at + delay}
        rows += [edge | {"told": 0, "label": "ab"[flip]}, telling | {"told": flip, "label": ""}]
    return rows


@pytest.mark.parametrize(("delay", "expected"), [(-1, 1), (0, 0.5), (1, 0.5)])
@pytest.mark.parametrize("task", ["edge", "node"])
def test_coin_flips_that_only_the_future_gives_away_score_a_half(task, delay, expected, tmp_path):
    rows = coin_flips(2000, delay)
    columns = ["--edge-label-column", "label", "--edge-feature-columns", "told"]
    graph = dataset_of(rows, tmp_path / "graph", *columns)
    listed = [row | {"id": row["source"]} for row in rows[::2]]
    file = write(tmp_path / "examples.csv", listed, ["id", "time", "label"])
    words = EDGE if task == "edge" else ["--examples", file]
    job = ["--epochs", 6, "--hidden", 16, "--batch-size", 64, "--threads", 1]
    summary = mqgnn_json("train", graph, "-o", tmp_path / "run", *words, *job)
    assert summary["test"] == pytest.approx(expected, abs=0.09)


@pytest.mark.parametrize("direction", [[], ["--directed"]])
def test_a_node_whose_edges_have_one_time_is_labelled_as_of_that(direction, tmp_path):
    flips = np.random.default_rng(0).integers(2, size=1500)
    edges = [{"source": f"b{at}", "target": f"a{at}", "time": at} for at in range(len(flips))]
    nodes = [{"id": f"a{at}", "told": 0, "label": "xy"[flip]} for at, flip in enumerate(flips)]
    nodes += [{"id": f"b{at}", "told": 2 * flip - 1, "label": ""} for at, flip in enumerate(flips)]
    table = ["--nodes", write(tmp_path / "nodes.csv", nodes), *direction]
    job = ["--epochs", 8, "--batch-size", 64, "--hidden", 16, "--threads", 1, "--overwrite"]
    found = []
    for times in [], ["--time-column", "none"]:
        graph = dataset_of(edges, tmp_path / "graph", *table, *times)
        found.append(mqgnn_json("train", graph, "-o", tmp_path / "run", *job)["test"])
    assert found == pytest.approx([0.5, 1], abs=0.12)
