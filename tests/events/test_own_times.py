"""A node that is asked about without a time is seen as its model was trained to see it."""

import csv

import numpy as np
import pytest
import torch
from torch_geometric.nn import GraphSAGE

import mqgnn as package
from support.commands import mqgnn, mqgnn_json, predict
from support.events import (
    COLUMNS,
    JOB,
    LAST,
    NODES,
    dataset_of,
    examples,
    node_table,
    payments,
    scores,
    write,
)
from support.service import Service

IDS = [f"n{node}" for node in range(NODES)]


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-times")
    nodes = node_table(folder / "nodes.csv", timed=True)
    with nodes.open() as file:
        times = [int(row["time"]) for row in csv.DictReader(file)]
    return dataset_of(payments(), folder / "graph", *COLUMNS, "--nodes", nodes, "--parts", 4), times


def as_of(run, graph, times, column="score"):
    return scores(
        run, graph, [{"id": n, "time": t} for n, t in zip(IDS, times, strict=True)], column
    )


def test_labelled_nodes_keep_their_own_times_wherever_they_are_asked(timed, tmp_path, processes):
    (graph, times), run = timed, tmp_path / "run"
    mqgnn("train", graph, "-o", run, *JOB)
    own = as_of(run, graph, times)
    assert own != as_of(run, graph, [LAST + 1] * NODES)
    assert [float(row["score"]) for row in predict(run, graph, ranks=2)] == own
    assert scores(run, graph, [{"id": each} for each in IDS]) == own
    service = Service(processes, run, processes.serve_in_halves(graph), "--map", "none")
    assert [each["score"] for each in service.ask("predict", ids=IDS)] == pytest.approx(own, 1e-5)
    node = int(np.argsort(times)[NODES // 2])
    explain = ["explain", run, graph, "--id", IDS[node]]
    assert mqgnn_json(*explain) == mqgnn_json(*explain, "--time", times[node])
    usual = service.request("/v1/explain", {"id": IDS[node]}).json
    assert usual == service.request("/v1/explain", {"id": IDS[node], "time": times[node]}).json


def test_so_do_nodes_that_have_the_time_of_their_edges(tmp_path):
    times = list(range(1, NODES + 1))
    edges = [
        {"source": n, "target": f"shop{t % 3}", "time": t} for n, t in zip(IDS, times, strict=True)
    ]
    nodes = [
        {"id": n, "size": t % 7, "label": "ab"[t % 2]} for n, t in zip(IDS, times, strict=True)
    ]
    nodes += [{"id": f"shop{shop}", "size": shop, "label": ""} for shop in range(3)]
    graph = dataset_of(edges, tmp_path / "graph", "--nodes", write(tmp_path / "n.csv", nodes))
    mqgnn("train", graph, "-o", (run := tmp_path / "run"), *JOB)
    found = [float(row["score"]) for row in predict(run, graph)]
    assert found[:NODES] == as_of(run, graph, times) != as_of(run, graph, [NODES + 1] * NODES)
    shops = [{"id": f"shop{shop}", "time": np.nextafter(NODES, np.inf)} for shop in range(3)]
    assert found[NODES:] == scores(run, graph, shops)


def test_a_model_of_listed_examples_sees_all_events(timed, tmp_path):
    (graph, times), run = timed, tmp_path / "run"
    mqgnn("train", graph, "-o", run, *JOB, "--examples", examples(tmp_path / "examples.csv"))
    found = [float(row["prediction"]) for row in predict(run, graph)]
    last = max(*times, *(row["time"] for row in payments()))
    assert found == as_of(run, graph, [np.nextafter(last, np.inf)] * NODES, "prediction")
    assert found != as_of(run, graph, times, "prediction")


def test_a_trainer_and_a_loader_keep_them_too(timed):
    graph, times = package.Graph(timed[0]), timed[1]
    trainer = package.Trainer(GraphSAGE(graph.num_features, 8, 1, 2), graph, fanout=[5])
    assert torch.equal(trainer.predict(), trainer.predict(time=times))
    assert not torch.equal(trainer.predict(), trainer.predict(time=LAST + 1))
    (batch,) = package.Loader(graph, [5], np.arange(NODES))
    assert batch.as_of[:NODES].tolist() == times
