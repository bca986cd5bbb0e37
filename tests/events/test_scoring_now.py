"""Queries to the service that bring edges, and a time."""

import numpy as np
import pytest

from support.commands import mqgnn
from support.events import (
    COLUMNS,
    JOB,
    TYPES,
    dataset_of,
    node_table,
    payment,
    payments,
    scores,
    write,
)
from support.gpus import use_gpus
from support.service import Service

EDGE = ["--task", "edge"]
JOBS = {
    "edges": (COLUMNS, EDGE),
    "uniform draws": (COLUMNS, [*EDGE, "--fanout", "4,3", "--history", "uniform", "--window", 90]),
    "two types": (
        [*COLUMNS, *TYPES, "--label-delay", 20],
        [*EDGE, "--model", "gat", "--layers", 2],
    ),
    "directed links": ([*COLUMNS, "--directed"], ["--task", "link"]),
    "nodes with times": ([*COLUMNS, "--nodes"], ["--model", "gcn"]),
}


def numbers(answers):
    return [(each.get("prediction"), each["score"]) for each in answers]


@pytest.mark.parametrize("job", JOBS)
def test_an_answer_with_extra_edges_is_that_of_a_dataset_that_has_them(job, tmp_path, processes):
    reading, training = JOBS[job]
    nodes = ["--nodes", node_table(tmp_path / "n.csv", timed=True)] * ("--nodes" in reading)
    rows, run, rng = payments(), tmp_path / "run", np.random.default_rng(3)
    graph = dataset_of(rows, tmp_path / "graph", *reading, *nodes[1:], "--parts", 4)
    mqgnn("train", graph, "-o", run, *JOB, *training)
    extra = [payment(rng, time) for time in rng.integers(200, 320, 80)]
    if not nodes:
        extra += [payment(rng, 250) | {"source": "new"}, payment(rng, 260) | {"target": "newer"}]
        extra += [payment(rng, 270) | {"source": "new", "target": "newer"}]
    whole = dataset_of(rows + extra, tmp_path / "whole", "--like", run, *nodes)
    served = Service(processes, run, processes.serve_in_halves(graph), "--map", "none")
    complete = Service(processes, run, whole)
    if nodes:
        route, body = "predict", {"ids": [row["source"] for row in extra]}
    elif "link" in training:
        route, body = "links", {"pairs": [[row["source"], row["target"]] for row in extra]}
    else:
        keys = ("source", "target", "amount", "channel")
        route, body = "predict", {"pairs": [{key: row[key] for key in keys} for row in extra]}
    for when in {}, {"time": 280}, {"time": "240"}:
        expected = numbers(complete.ask(route, **body, **when))
        assert numbers(served.ask(route, **body, **when, edges=extra)) == expected
    few = {key: value[:80] for key, value in body.items()}
    assert numbers(served.ask(route, **few, time=280)) != numbers(
        complete.ask(route, **few, time=280)
    )


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_so_it_is_without_times(model, tmp_path, processes):
    rows = [{key: row[key] for key in ("source", "target")} for row in payments(count=100)]
    nodes, run = node_table(tmp_path / "nodes.csv"), tmp_path / "run"
    labels = write(tmp_path / "y.csv", [{"id": f"n{n}", "label": "ab"[n % 2]} for n in range(40)])
    files = ["--nodes", nodes, "--labels", labels]
    graph = dataset_of(rows[:100], tmp_path / "graph", *files)
    mqgnn("train", graph, "-o", run, *JOB, "--model", model)
    whole = dataset_of(rows, tmp_path / "whole", *files, "--like", run)
    ids = [f"n{node}" for node in range(40)]
    found = Service(processes, run, graph).ask("predict", ids=ids, edges=rows[90:] + rows[-3:])
    expected = Service(processes, run, whole).ask("predict", ids=ids)
    assert [a["score"] for a in found] == pytest.approx([a["score"] for a in expected], abs=1e-5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments")
    graph = dataset_of(payments(), folder / "graph", *COLUMNS)
    mqgnn("train", graph, "-o", folder / "run", *JOB, *EDGE, "--fanout", "30,30")
    return folder / "run", graph


def test_it_answers_as_predict_does_alone_in_company_and_on_a_gpu(trained, processes, monkeypatch):
    rows = payments()
    expected = pytest.approx(scores(*trained, rows), abs=2e-6)
    service = Service(processes, *trained, "--memory", "200M")
    assert [each["score"] for each in service.ask("predict", pairs=rows)] == expected
    with service.clients(6, lambda client, _: {"pairs": rows[client::100]}) as seen:
        while len(seen) < 60:
            service.ask("links", pairs=rows[:1])
    for body, reply in seen:
        assert reply.json["predictions"] == service.ask("predict", **body)
    with use_gpus("emulated", monkeypatch):
        on_gpu = Service(processes, *trained, "--device", "cuda", "--memory", "200M")
        assert [each["score"] for each in on_gpu.ask("predict", pairs=rows)] == expected


def test_bad_edges_are_refused_with_the_cause(trained, processes):
    service, edge = Service(processes, *trained, "--max-ids", 20), payments()[0]

    def without(key):
        return {name: value for name, value in edge.items() if name != key}

    for body, status, cause in [
        ({"edges": [edge] * 10}, 413, "the limit is 20"),
        ({"edges": [edge, without("time")]}, 400, 'edge 2 of "edges": it lacks its "time"'),
        ({"edges": [without("amount")]}, 400, 'feature "amount" is missing'),
        ({"edges": [edge | {"amount": "lots"}]}, 400, '"amount" is "lots"'),
        ({"edges": [edge | {"amuont": 1}]}, 400, 'unknown key "amuont"'),
        ({"edges": [edge | {"label": "banana"}]}, 400, 'its label is "banana"'),
        ({"edges": [["n1", "n2"]]}, 400, 'an object with a "source"'),
        ({"time": "01/02/2024"}, 400, "01/02/2024"),
        ({"time": None}, 400, "a number or a string"),
        ({"pairs": [["n1", "n2"]]}, 400, 'feature "amount" is missing'),
        ({"pairs": [edge | {"source": "nobody"}]}, 404, "nobody"),
    ]:
        reply = service.request("/v1/predict", {"pairs": [edge]} | body)
        assert (reply.status, cause in str(reply.json)) == (status, True), reply.text
    assert len(service.ask("predict", pairs=[edge], edges=[without("label")] * 9)) == 1
