"""What cannot honour time is refused, and so are bad questions."""

import tomllib

import pytest

from support.commands import mqgnn, mqgnn_json, predict, refusal
from support.events import (
    COLUMNS,
    JOB,
    TYPES,
    answers,
    dataset_of,
    examples,
    node_table,
    payments,
    scores,
    write,
)

FUTURE = "would see each example's future"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return dataset_of(payments(), tmp_path_factory.mktemp("events") / "graph", *COLUMNS)


@pytest.fixture(scope="module")
def run(graph):
    mqgnn("train", graph, "-o", graph.parent / "run", *JOB, "--task", "edge")
    return graph.parent / "run"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train --task link --strategy full", FUTURE),
        ("train --task edge --strategy split", FUTURE),
        ("train --task edge --sampler ladies", FUTURE),
        ("train --task link --sampler gns", FUTURE),
        ("train --task link --eval-negatives all", FUTURE),
        ("embed", FUTURE),
        ("train", "pass --task edge"),
        ("train --task edge --precision bf16", "this model has only one"),
        ("train --task edge --window 0", "longer than 0"),
        ("train --task edge --window 3d", "--window"),
    ],
)
def test_on_a_graph_with_times(graph, words, cause, tmp_path):
    command, *options = words.split()
    assert cause in refusal(command, graph, "-o", tmp_path / "run", *options)


def test_a_run_that_is_continued_is_not_scored_on_what_it_trained_on(graph, run, tmp_path):
    job = ["-o", tmp_path / "run", "--overwrite", *JOB, "--task", "edge", "--init-from", run]
    mqgnn("train", graph, *job)
    earlier = dataset_of(payments(), tmp_path / "earlier", "--split-at", "10,20", "--like", run)
    assert "a later --split-at" in refusal("train", earlier, *job)
    mqgnn("train", earlier, *job, "--no-eval")


def test_nor_is_a_model_of_nodes_that_were_split_by_time(tmp_path):
    nodes, run = ["--nodes", node_table(tmp_path / "nodes.csv", timed=True)], tmp_path / "run"
    graph = dataset_of(payments(), tmp_path / "graph", *COLUMNS, *nodes, "--split-at", "150,220")
    mqgnn("train", graph, "-o", run, *JOB)
    mqgnn("evaluate", run, graph)
    like = [*nodes, "--like", run, "--split-at"]
    mqgnn("evaluate", run, dataset_of(payments(), tmp_path / "later", *like, "180,240"))
    earlier = dataset_of(payments(), tmp_path / "earlier", *like, "40,80")
    assert "a later --split-at" in refusal("evaluate", run, earlier)


def test_the_fanout_of_evaluation_may_set_the_depth(graph, tmp_path):
    job = ["--task", "edge", "--epochs", 1, "--eval-fanout", "4,4"]
    mqgnn("train", graph, "-o", tmp_path / "run", *job)
    assert tomllib.loads((tmp_path / "run/config.toml").read_text())["fanout"] == "32,8"


def test_on_a_graph_without(datasets, tmp_path):
    timed = write(tmp_path / "timed.csv", [{"id": 1, "time": 5, "label": "a"}])
    twice = write(tmp_path / "twice.csv", [{"id": 1, "label": label} for label in "aba"])
    for options, cause in [
        (["--window", 5], "this one has none"),
        (["--task", "edge"], "--edge-label-column"),
        (["--examples", timed], "would see its future"),
        (["--examples", twice], "twice.csv:3: this node is already on line 2"),
    ]:
        assert cause in refusal("train", datasets[1], "-o", tmp_path / "run", *options)


def test_labels_of_nodes_need_a_time_where_edges_have_them(tmp_path):
    nodes = [{"id": f"n{node}", "label": "ab"[node % 2]} for node in range(40)]
    graph = dataset_of(payments(), tmp_path / "graph", "--nodes", write(tmp_path / "n.csv", nodes))
    job = ["train", graph, "-o", tmp_path / "run"]
    assert "--examples" in refusal(*job)
    assert "add a column called time" in refusal(*job, "--examples", tmp_path / "n.csv")
    at_once = write(tmp_path / "at_once.csv", [node | {"time": 100} for node in nodes])
    assert mqgnn_json(*job, *JOB, "--examples", at_once)["test"] is not None


def test_links_with_dates_are_not_split_at_random(tmp_path):
    rows = [{"a": at % 9, "b": at % 7, "created_at": f"2024-01-{at + 1:02}"} for at in range(30)]
    job = ["partition", write(tmp_path / "e.csv", rows), "-o", tmp_path / "graph", "--overwrite"]
    job += ["--source-column", "a", "--target-column", "b"]
    assert '"created_at" seems to have times' in refusal(*job, "--link-split", "0.8,0.1,0.1")
    mqgnn(*job, "--link-split", "0.8,0.1,0.1", "--time-column", "none")


def test_examples_are_split_by_time_or_as_they_say(graph, tmp_path):
    rows = [{"id": "n1", "time": at // 2, "label": at % 2} for at in range(200)]
    given = [row | {"split": "test" if row["time"] < 5 else "train"} for row in rows]
    for table, trained in (rows, 140), (given, 190):
        file = write(tmp_path / "examples.csv", table)
        done = mqgnn(
            "train", graph, "-o", tmp_path / "run", "--overwrite", *JOB, "--examples", file
        )
        assert f"on {trained} examples" in done.stderr
    for change, cause in [
        ({"time": ""}, "examples.csv:5"),
        ({"id": "nobody"}, 'examples.csv:5: node "nobody"'),
        ({"split": "tset"}, 'examples.csv:5: the split is "tset"'),
    ]:
        file = write(tmp_path / "examples.csv", [*given[:3], given[3] | change, *given[4:]])
        assert cause in refusal("train", graph, "-o", tmp_path / "other", "--examples", file)


def test_examples_replace_the_labels_of_a_graph_without_times(datasets, tmp_path):
    rows = [{"id": node, "label": "yes" if node % 10 else "no"} for node in range(600)]
    file = write(tmp_path / "examples.csv", rows)
    job = [*JOB, "--examples", file, "--metric", "accuracy"]
    summary = mqgnn_json("train", datasets[3], "-o", tmp_path / "run", *job, ranks=2)
    assert summary["baseline"]["test"] == pytest.approx(0.9, abs=0.08)


def test_questions_name_their_line_and_what_they_lack(graph, run, tmp_path):
    edge = payments()[0]
    for rows, cause in [
        ([edge, edge | {"time": "3/4/2021"}], "pairs.csv:3"),
        ([edge | {"channel": edge["channel"].upper()}], "which the dataset writes as"),
        ([edge, edge | {"amount": ""}], 'pairs.csv:3: the edge\'s feature "amount" is missing'),
        (
            [
                {"made" if key == "time" else key: edge[key] for key in edge}
                | {"made": "2024-01-05"}
            ],
            '"made" seems to have times',
        ),
        ([{"source": "n1", "target": "n2"}], 'has no column "amount"'),
    ]:
        pairs = write(tmp_path / "pairs.csv", rows)
        assert cause in refusal("predict", run, graph, "--pairs", pairs, "-o", tmp_path / "o.csv")
    plain = dataset_of(payments(), tmp_path / "plain", "--time-column", "none")
    assert "had times" in refusal("predict", run, plain, "-o", tmp_path / "o.csv")


def test_a_listed_edge_is_read_as_the_dataset_read_its_own(tmp_path):
    rows, run = payments(), tmp_path / "run"
    for at, row in enumerate(rows):
        row |= {"place": f"[{at % 7}, {at % 5}]", "amount": row["amount"] if at % 9 else ""}
    columns = ["--edge-feature-columns", "amount,place,channel", "--edge-label-column", "label"]
    graph = dataset_of(rows, tmp_path / "graph", *columns, "--fill-missing", "mean")
    mqgnn("train", graph, "-o", run, *JOB, "--task", "edge")
    stored = [float(row["score"]) for row in predict(run, graph)]
    assert scores(run, graph, rows) == stored


def test_questions_are_read_as_the_table_of_a_dataset_with_dates_was(tmp_path):
    rows = [
        {
            "payer": row["source"],
            "shop": row["target"],
            "date": f"2024-01-{1 + row['time'] % 28:02}",
        }
        for row in payments()
    ]
    ends, run = ["--source-column", "payer", "--target-column", "shop", *TYPES], tmp_path / "run"
    graph = dataset_of(rows, tmp_path / "graph", *ends)
    mqgnn("train", graph, "-o", run, *JOB, "--task", "link")
    asked = [{"shop": "n2", "payer": "n1", "date": date} for date in ("2024-01-09", 20240109)]
    usual = [{"source": "n1", "target": "n2", "time": "2024-01-09"}]
    assert scores(run, graph, asked) == scores(run, graph, usual) * 2
    serial = write(tmp_path / "pairs.csv", [asked[0] | {"date": 45300}])
    assert "count of days" in refusal("predict", run, graph, "--pairs", serial, "-o", run / "o.csv")


def test_questions_have_their_times_under_the_datasets_own_name(tmp_path):
    rows = [{"paid" if key == "time" else key: row[key] for key in row} for row in payments()]
    graph, run = dataset_of(rows, tmp_path / "graph", "--time-column", "paid"), tmp_path / "run"
    mqgnn("train", graph, "-o", run, *JOB, "--examples", examples(tmp_path / "examples.csv"))
    asked = [{"id": "n0", "paid": 20}], [{"id": "n0", "time": 20}], [{"id": "n0"}]
    late = [{"id": "n0", "time": max(row["paid"] for row in rows) + 1e-9}]
    own, usual, default, after = (answers(run, graph, each).item() for each in (*asked, late))
    assert own == usual != default
    assert default == pytest.approx(after, abs=1e-5)
