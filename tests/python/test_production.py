"""A model of Python in the files of `mqgnn predict`, and behind the service."""

import csv
import json
import os
import signal
import sys

import numpy as np
import pyarrow.parquet
import pytest
import torch
import torch_geometric.nn as peer

import mqgnn
from support.commands import descendants, is_running, wait_until
from support.commands import mqgnn as command
from support.inputs import csv_of, ring
from support.scripts import mpirun, results_of, script_of
from support.service import Service, probabilities_of

IDS = ["=1+1", "a,b", *(f"n{at}" for at in range(38))]
TOKEN = "0123456789abcdef"


def rows_of(file):
    return list(csv.DictReader(file.open(newline="")))


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"], [0.5, 7.25, 3.5]], ids=len)
def test_the_file_is_the_one_that_the_command_writes(folder, labels):
    nodes = {"id": IDS, "size": [at % 7 for at in range(40)], "label": (labels * 20)[:40]}
    folder.write({"edges.csv": ring(IDS), "nodes.csv": csv_of(nodes)})
    folder.cut("--edges", "edges.csv", "--nodes", "nodes.csv", "--parts", 2)
    run, ours, theirs = (folder.path / name for name in ("run", "ours", "theirs"))
    command("train", folder.dataset, "-o", run, "--steps", 5, "--hidden", 8)
    trainer = mqgnn.Trainer(mqgnn.load_run(run), folder.dataset)
    readers = {".csv": rows_of, ".parquet": lambda f: pyarrow.parquet.read_table(f).to_pylist()}
    for ending, read in readers.items():
        assert trainer.predict(output=ours.with_suffix(ending)) is None
        command("predict", run, folder.dataset, "-o", theirs.with_suffix(ending))
        for one, other in zip(
            *(read(each.with_suffix(ending)) for each in (ours, theirs)), strict=True
        ):
            assert list(one) == list(other)
            for name, value in one.items():
                is_number = name != "id" and not str(value).isalpha()
                assert (
                    float(value) == pytest.approx(float(other[name]), abs=1e-4)
                    if is_number
                    else value == other[name]
                )
    with pytest.raises(mqgnn.InputError, match="already exists"):
        trainer.predict(output=ours.with_suffix(".csv"))
    with pytest.raises(mqgnn.InputError, match="no result of mqgnn"):
        trainer.predict(output=folder.path / "nodes.csv", overwrite=True)
    trainer.predict([3, 0, 3], output=ours.with_suffix(".csv"), overwrite=True)
    assert [row["id"] for row in rows_of(ours.with_suffix(".csv"))] == ["n1", "'=1+1", "n1"]


def writing_job(dataset):
    import torch
    from torch_geometric.nn import GraphSAGE

    import mqgnn
    from mqgnn import evaluation

    evaluation._AT_ONCE = 128
    torch.manual_seed(0)
    trainer = mqgnn.Trainer(GraphSAGE(12, 8, 2, 4), dataset)
    trainer.predict(output="all.npy")
    return trainer.predict().softmax(1).tolist()


def test_ranks_write_one_file_a_few_rows_at_a_time(datasets, tmp_path):
    first, _ = results_of(writing_job, tmp_path, datasets[3], start=mpirun(2))
    np.testing.assert_allclose(np.load(tmp_path / "all.npy"), first, atol=1e-6)


def test_a_model_that_fails_leaves_no_file(graph, tmp_path):
    trainer = mqgnn.Trainer(peer.GraphSAGE(12, 8, 1, 4), graph)
    trainer.evaluator()
    trainer.model.convs[0].lin_l.bias.data.fill_(float("nan"))
    with pytest.raises(mqgnn.Error, match="is not finite"):
        trainer.predict(output=tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def serving_job(dataset, task, options):
    import json
    import pathlib

    import torch
    from torch_geometric.data import Data
    from torch_geometric.nn import GraphSAGE

    import mqgnn
    from support import python_models as made

    torch.manual_seed(0)
    if task == "node":
        trainer = mqgnn.Trainer(GraphSAGE(12, 8, 2, 4), dataset, output="run")
    elif task == "graph":
        trainer = mqgnn.Trainer(made.Pooling(), made.molecules(40), task=task)
    else:
        data = Data(made.facts().x, made.facts().edge_index)
        trainer = mqgnn.Trainer(
            GraphSAGE(6, 8, 1), mqgnn.from_pyg(data, link_split=[0.8, 0.1, 0.1]), task=task
        )
        trainer.predict(links=[[3], [4]], output="links.csv")
        trainer.predict(output="vectors.csv")
    trainer.fit(1) if task == "node" else None
    pathlib.Path("outputs.json").write_text(json.dumps(trainer.predict().tolist()))
    mqgnn.serve(trainer, listen="127.0.0.1:0", json=True, **options)
    return "drained"


@pytest.fixture
def served(processes, datasets, tmp_path):
    def start(task, token=None, **options):
        script = script_of(serving_job, tmp_path, datasets[3], task, options)
        variables = os.environ | {"MQGNN_TOKEN": token or ""}
        process = processes.run(
            sys.executable, script, cwd=tmp_path, env=variables, process_group=0
        )
        service = Service.of(process, token)
        return service, torch.tensor(json.loads((tmp_path / "outputs.json").read_text()))

    return start


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_32_clients_get_the_trainers_answers_until_a_signal_drains_it(served, tmp_path, stop):
    service, outputs = served("node", TOKEN, max_ids=50)
    assert service.request("/v1/predict", {"ids": [1]}, headers={"Authorization": ""}).status == 401
    assert service.request("/v1/predict", {"ids": [1] * 51}).status == 413
    assert service.request("/v1/predict", {"ids": [600]}).status == 404
    assert "takes no" in service.request("/v1/predict", {"ids": [1], "fanout": [1, 1]}).text

    def body_of(client, count):
        return {"ids": [(7 * count + at * client) % 600 for at in range(3)], "probabilities": True}

    with service.clients(32, body_of, until_closed=True) as seen:
        wait_until(lambda: len(seen) > 600)
        assert service.metric("batched_queries_total") > 2 * service.metric("batches_total")
        os.killpg(service.process.pid, stop)  # As a terminal does.
        assert service.process.wait(60) == 0, service.process.messages()
    for body, reply in seen:
        assert getattr(reply, "status", reply) == 200
        found = probabilities_of(reply.json["predictions"])
        np.testing.assert_allclose(found, outputs[body["ids"]].softmax(1), atol=1e-5)
    assert next(tmp_path.glob("*.py.0.json")).read_text() == '"drained"'


def test_a_reload_takes_the_runs_new_weights_and_keeps_the_old_ones_from_a_bad_run(
    served, graph, tmp_path
):
    service, _ = served("node")
    before = service.request("/v1/model").json["model"]
    for width, status in ((8, 200), (16, 500)):
        trainer = mqgnn.Trainer(
            peer.GraphSAGE(12, width, 2, 4), graph, output=tmp_path / "run", overwrite=True
        )
        trainer.fit(1)
        if status == 200:
            wanted = trainer.predict([5]).softmax(1)
        assert service.request("/v1/reload", {}).status == status
        found = probabilities_of(service.ask("predict", ids=[5], probabilities=True))
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert service.request("/v1/model").json["model"] != before
    children = descendants(service.process.pid)
    service.process.kill()
    wait_until(lambda: not any(map(is_running, children)))


def test_links_of_a_graph_in_memory_are_scored_embedded_and_recommended(served, tmp_path):
    service, rows = served("link")
    (link,) = service.ask("links", pairs=[[3, 4]])
    assert link["score"] == pytest.approx((rows[3] @ rows[4]).sigmoid().item(), abs=1e-5)
    assert float(rows_of(tmp_path / "links.csv")[0]["score"]) == pytest.approx(
        link["score"], abs=1e-5
    )
    np.testing.assert_allclose(
        service.ask("embeddings", ids=[9])[0]["embedding"], rows[9], atol=1e-5
    )
    assert float(rows_of(tmp_path / "vectors.csv")[9]["d7"]) == pytest.approx(rows[9, 7], abs=1e-5)
    targets = service.ask("recommend", ids=[9], k=5)[0]["targets"]
    wanted = [(rows[9] @ rows[each["id"]]).item() for each in targets]
    assert [each["score"] for each in targets] == pytest.approx(sorted(wanted)[::-1], abs=1e-5)


def test_whole_graphs_are_served_by_their_numbers(served):
    service, outputs = served("graph")
    found = [each["prediction"] for each in service.ask("predict", ids=[7, 0, 7])]
    np.testing.assert_allclose(found, outputs[[7, 0, 7], 0], atol=1e-5)
