"""Overload, new models, lost graph servers, and the end."""

import shutil
import signal
from collections import Counter

import numpy as np
import pytest

from support.commands import mqgnn, wait_until
from support.graphs import community_graph, read_weights, reference_probabilities
from support.service import Service, probabilities_of

pytestmark = pytest.mark.faults


def one_node(client, turn):
    return {"ids": [(client + turn) % 600], "probabilities": True}


@pytest.fixture
def served(run, datasets, processes):
    """A graph server, and a function that starts a service which asks it for everything."""
    server = processes.serve(datasets[4], "0,1,2,3")
    return server, lambda *more: Service(processes, run, server.address, "--map", "none", *more)


def test_a_full_queue_answers_503_and_the_admitted_queries_are_answered(served):
    server, start = served
    service = start("--max-queue", 4, "--timeout", 60, "--max-wait", 60)
    server.send_signal(signal.SIGSTOP)
    with service.clients(40, one_node) as seen:
        wait_until(lambda: len(seen) > 200)
        assert service.metric("open_queries") == 4
        assert {(reply.status, reply.headers["Retry-After"]) for _, reply in seen} == {(503, "1")}
        server.send_signal(signal.SIGCONT)
        wait_until(lambda: sum(reply.status == 200 for _, reply in seen) > 20)
    assert {reply.status for _, reply in seen} == {200, 503}
    assert "--max-queue" in seen[0][1].json["error"] and service.metric("open_queries") == 0


def test_a_query_that_no_batch_takes_in_time_gets_503(served):
    server, start = served
    service = start("--max-wait", 0.2, "--max-batch", 1, "--timeout", 60)
    server.send_signal(signal.SIGSTOP)
    with service.clients(8, one_node) as seen:
        wait_until(lambda: seen)
        server.send_signal(signal.SIGCONT)
    assert seen[0][1].status == 503 and "--max-wait" in seen[0][1].json["error"]


@pytest.mark.slow
def test_more_connections_than_places_all_get_replies(run, datasets, processes):
    service = Service(processes, run, datasets[1], "--max-queue", 2)
    with service.clients(300, lambda client, _: {"ids": [client]}) as seen:
        wait_until(lambda: len({body["ids"][0] for body, _ in seen}) == 300)
    assert {reply.status for _, reply in seen} <= {200, 503}


def test_sigterm_answers_the_open_queries_first(served):
    server, start = served
    service = start("--timeout", 60)
    server.send_signal(signal.SIGSTOP)
    with service.clients(16, one_node, until_closed=True) as seen:
        wait_until(lambda: service.metric("open_queries") == 16)
        service.process.terminate()
        wait_until(lambda: not service.listens())
        assert service.process.poll() is None
        server.send_signal(signal.SIGCONT)
    assert [reply.status for _, reply in seen] == [200] * 16
    assert service.process.wait(30) == 0


def test_a_drain_that_cannot_finish_ends_with_a_failure(served):
    server, start = served
    service = start("--timeout", 60, "--drain-seconds", 0.2)
    server.send_signal(signal.SIGSTOP)
    with service.clients(1, one_node):
        wait_until(lambda: service.metric("open_queries") == 1)
        service.process.terminate()
        assert service.process.wait(30) == 1
    assert "--drain-seconds" in service.process.messages()


@pytest.mark.parametrize("trigger", ["route", "signal", "watch"])
def test_a_new_model_takes_over_and_no_query_is_dropped(
    run, datasets, processes, tmp_path, trigger
):
    live, other = shutil.copytree(run, tmp_path / "live"), tmp_path / "other"
    mqgnn("train", datasets[1], "-o", other, "--steps", 3, "--model", "gcn")
    expected = [
        reference_probabilities(community_graph(600), read_weights(folder), model)
        for folder, model in ((run, "sage"), (other, "gcn"))
    ]
    service = Service(processes, live, datasets[4], *["--watch"] * (trigger == "watch"))
    first = service.request("/v1/model").json["model"]

    def swap_in(content, status, counter):
        (live / "next").write_bytes(content)
        (live / "next").rename(live / "model.safetensors")
        if trigger == "route":
            assert service.request("/v1/reload", "").status == status
        elif trigger == "signal":
            service.process.send_signal(signal.SIGHUP)
        wait_until(lambda: service.metric(counter) == 1)
        count = len(seen)
        wait_until(lambda: len(seen) > count + 50)

    with service.clients(4, one_node) as seen:
        model = (other / "model.safetensors").read_bytes()
        swap_in(model[:-9], 500, "failed_reloads_total")
        assert service.request("/v1/model").json["model"] == first
        swap_in(model, 200, "reloads_total")
    models = Counter(reply.headers["Mqgnn-Model"] for _, reply in seen)
    assert len(models) == 2 and seen[-1][1].headers["Mqgnn-Model"] != first
    for body, reply in seen:
        wanted = expected[reply.headers["Mqgnn-Model"] != first][body["ids"]]
        np.testing.assert_allclose(probabilities_of(reply.json["predictions"]), wanted, atol=1e-5)


def test_it_outlives_its_graph_server_with_the_same_model(run, datasets, processes, tmp_path):
    live = shutil.copytree(run, tmp_path / "live")
    server = processes.serve(datasets[4], "0,1,2,3")
    service = Service(processes, live, server.address, "--map", "none", "--timeout", 2)
    before = service.ask("predict", ids=[1])
    (live / "model.safetensors").write_bytes(b"written over")
    server.kill()
    reply = service.request("/v1/predict", {"ids": [1]})
    assert reply.status == 503 and server.address in reply.json["error"]
    wait_until(lambda: service.request("/healthz").text == "no graph\n")
    processes.serve(datasets[4], "0,1,2,3", server.address)
    wait_until(lambda: service.request("/healthz").status == 200)
    assert service.ask("predict", ids=[1]) == before


def test_a_reload_refuses_a_damaged_copy_of_the_dataset(run, datasets, processes, tmp_path):
    (tmp_path / "link").symlink_to(datasets[1])
    service = Service(processes, run, tmp_path / "link")
    before = service.ask("predict", ids=[1])
    file = shutil.copytree(datasets[1], tmp_path / "copy") / "part-0/node.column.features.npy"
    file.write_bytes(file.read_bytes()[:-1000] + bytes(1000))
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to(tmp_path / "copy")
    reply = service.request("/v1/reload", "")
    assert reply.status == 500 and file.name in reply.json["error"]
    assert service.ask("predict", ids=[1]) == before
