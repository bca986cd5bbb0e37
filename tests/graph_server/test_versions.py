"""Servers that take a new dataset while jobs run, as docs/cluster.md describes."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.commands import (
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    wait_for_steps,
    wait_until,
)
from support.graphs import community_graph, read_manifest, write_arrays
from support.inputs import csv_of, ring
from support.scripts import TESTS
from support.service import Service

JOB = ["--sync", "lockstep", "--hidden", 8, "--batch-size", 32, "--no-eval", "--threads", 1]
REMOTE = ["--map", "none", "--cache", 0]


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Three datasets of four parts."""
    folder = tmp_path_factory.mktemp("nights")
    graphs = [community_graph(300 + 20 * night, seed=night) for night in range(3)]
    sources = [write_arrays(folder / f"in-{i}", graph) for i, graph in enumerate(graphs)]
    return [partition(each, folder / f"night-{i}", 4) for i, each in enumerate(sources)]


def fingerprint(dataset):
    return read_manifest(dataset)["fingerprint"]


def point(link, dataset):
    link.with_suffix(".new").symlink_to(dataset)
    link.with_suffix(".new").replace(link)
    return link


def reload(server, says="now serving"):
    before = server.messages().count(says)
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: server.messages().count(says) > before)


def held(server):
    (about,) = mqgnn_json("info", server.address)["servers"]
    return {each["fingerprint"]: each["jobs"] for each in about["datasets"]}


def resources(server):
    mapped = Path(f"/proc/{server.pid}/maps").read_text().count(".npy")
    return mapped, len(os.listdir(f"/proc/{server.pid}/fd"))


@pytest.mark.faults
def test_two_servers_go_through_three_datasets_while_jobs_start_and_run(
    nights, processes, tmp_path
):
    links = [point(tmp_path / name, nights[0]) for name in ("first", "second")]
    servers = list(map(processes.serve, links, ("0,1", "2,3")))
    addresses, level = ",".join(each.address for each in servers), list(map(resources, servers))
    mqgnn("train", nights[0], "-o", tmp_path / "model", *JOB, "--steps", 2)
    service, jobs = Service(processes, tmp_path / "model", addresses, *REMOTE[:2]), []

    def start(night):
        """A job that is paused until all servers have switched."""
        run = tmp_path / f"run-{len(jobs)}"
        job = processes.start("train", addresses, "-o", run, *JOB, *REMOTE, "--steps", 300)
        wait_for_steps(run, 1)
        job.send_signal(signal.SIGSTOP)
        jobs.append((job, run, night))

    with service.clients(1, lambda *_: {"ids": ["1", "2"]}) as answers:
        for night in (1, 2):
            point(links[0], nights[night])
            reload(servers[0])
            start(night - 1)
            point(links[1], nights[night])
            reload(servers[1])
            start(night)
            assert service.request("/v1/reload", b"").json["dataset"] == fingerprint(nights[night])
    assert len(answers) > 10 and {reply.status for _, reply in answers} == {200}
    assert list(held(servers[0])) == list(map(fingerprint, nights))
    for night, dataset in enumerate(nights):
        mqgnn("train", dataset, "-o", tmp_path / f"alone-{night}", *JOB, "--steps", 300)
    for job, run, night in jobs:
        job.send_signal(signal.SIGCONT)
        assert job.wait(60) == 0, job.messages()
        wanted = metrics(tmp_path / f"alone-{night}", "loss")
        assert metrics(run, "loss") == pytest.approx(wanted, rel=1e-3)
    wait_until(lambda: all(held(each) == {fingerprint(nights[2]): 1} for each in servers))
    service.process.terminate()
    wait_until(lambda: list(map(resources, servers)) == level)


def test_the_old_dataset_stays_for_the_other_servers_and_if_the_new_is_damaged(
    nights, processes, tmp_path
):
    live = shutil.copytree(nights[0], tmp_path / "live")
    first, second = processes.serve(live, "0,1"), processes.serve(nights[0], "2,3")
    partition(nights[1], live, 5, "--overwrite")
    reload(first, "now has 5 parts, not 4")
    partition(nights[1], live, 4, "--overwrite", "--keep-parts", nights[1])
    good = (file := live / "part-1/edge.slots.npy").read_bytes()
    file.write_bytes(good[:-1])
    reload(first, "part-1/edge.slots.npy is damaged")
    assert list(held(first)) == [fingerprint(nights[0])]
    file.write_bytes(good)
    reload(first)
    mqgnn("fetch", first.address, "--parts", 0, "-o", tmp_path / "new")
    assert fingerprint(tmp_path / "new") == fingerprint(live)
    mqgnn("fetch", f"{first.address},{second.address}", "-o", tmp_path / "old")
    assert mqgnn_json("info", tmp_path / "old", "--verify") == mqgnn_json("info", nights[0])


@pytest.mark.faults
def test_services_follow_a_server_that_is_restarted_on_a_new_dataset(nights, processes, tmp_path):
    mqgnn("train", nights[0], "-o", tmp_path, *JOB, "--steps", 2)
    server = processes.serve(nights[0], "0,1,2,3")
    services = [Service(processes, tmp_path, server.address, "--map", m) for m in ("host", "none")]
    server.kill()
    server.wait()
    processes.serve(nights[1], "0,1,2,3", server.address)
    said = f"with another dataset; now serving {fingerprint(nights[1])}"
    wait_until(lambda: all(said in each.process.messages() for each in services))
    assert [each.ask("predict", ids=[319])[0]["id"] for each in services] == [319] * 2


def test_the_nightly_procedure_of_the_manual(folder, processes):
    manual = (TESTS.parent / "docs/cluster.md").read_text()
    (script,) = re.findall(r"## A new dataset every night.*?```sh\n(.*?)```", manual, re.S)

    def export(nodes):
        ids = list(range(nodes))
        table = {"id": ids, "x": [i % 7 for i in ids], "label": [i % 2 for i in ids]}
        folder.write({"edges.csv": ring(ids), "nodes.csv": csv_of(table)})

    export(200)
    folder.cut("--edges", "edges.csv", "--nodes", "nodes.csv", "--parts", 2)
    live = point(folder.path / "live", folder.dataset)
    server = processes.serve(live, "0,1")
    mqgnn("train", server.address, "-o", folder.path / "run", "--steps", 1)
    service = Service(processes, folder.path / "run", server.address)
    names = {"server_pid": str(server.pid), "servers": server.address, "service": service.address}
    night = {"args": ["sh", "-c", script], "cwd": folder.path, "env": os.environ | names}
    folder.write({"nodes.csv": "id,x,label\n0,1,0\n1,"})
    assert subprocess.run(**night, timeout=120).returncode == 2 and live.resolve() == folder.dataset
    export(202)
    subprocess.run(**night, timeout=120, check=True)
    assert service.ask("predict", ids=["201"])[0]["id"] == "201"


@pytest.mark.faults
@pytest.mark.parametrize("command", ["serve", "serve-model", "train"])
@pytest.mark.parametrize("change", ["copy", "truncate"])
def test_a_file_that_is_written_under_a_process_is_named(
    nights, processes, tmp_path, command, change
):
    live, run = shutil.copytree(nights[0], tmp_path / "live"), tmp_path / "run"
    if command == "serve":
        process = processes.serve(live, "0,1,2,3")
    elif command == "train":
        process = processes.start("train", live, "-o", run, *JOB, "--steps", 10**9)
        wait_for_steps(run)
    else:
        mqgnn("train", live, "-o", run, "--steps", 1)
        process = Service(processes, run, live).process
    file = live / "part-2/node.column.features.npy"
    if change == "copy":
        rows = np.load(file, mmap_mode="r")
        with file.open("r+b") as opened:
            opened.seek(rows.offset)
            opened.write(bytes(rows.nbytes))
    else:
        os.truncate(file, 0)
    assert process.wait(30) == 1
    assert f"error: {file} was changed while in use" in process.messages()


def test_a_link_that_is_switched_during_the_check_changes_nothing(nights, processes, tmp_path):
    mqgnn("generate", "--nodes", 40_000, "--features", 512, "-o", tmp_path / "in")
    large = partition(tmp_path / "in", tmp_path / "large", 4, "--method", "range")
    link = point(tmp_path / "live", large)
    server = processes.start("serve", link, "--listen", "tcp://127.0.0.1:0", "--json")

    def is_reading():
        server.send_signal(signal.SIGCONT)
        server.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, server.pid, os.WSTOPPED)
        files = Path(f"/proc/{server.pid}/fd").iterdir()
        return any(".npy" in str(each.readlink()) for each in files)

    while not is_reading():
        assert "serving" not in server.messages()
    point(link, nights[0])
    server.send_signal(signal.SIGCONT)
    assert fingerprint(large) in server.stdout.readline()
    assert str(nights[0]) not in Path(f"/proc/{server.pid}/maps").read_text()
