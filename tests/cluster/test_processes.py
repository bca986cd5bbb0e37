"""Servers, ranks and the launcher as real processes, with real signals."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from support.commands import (
    descendants,
    error_in,
    is_running,
    metrics,
    mqgnn,
    mqgnn_json,
    rank_process,
    refusal,
    steps_in,
    wait_for_steps,
    wait_until,
)
from support.tiers import slow

ENDLESS = ["--steps", 10**9, "--no-eval", "--batch-size", 32, "--map", "none"]
SHORT = ["--steps", 400, "--no-eval", "--batch-size", 32, "--map", "none", "--hidden", 16]
SHORT += ["--staleness", 1]  # Otherwise RaCoM adapts to the timing, and no two runs need agree.

pytestmark = pytest.mark.faults


def test_a_server_does_not_load_libtorch_or_mpi(datasets, processes):
    libraries = Path(f"/proc/{processes.serve(datasets[1], 0).pid}/maps").read_text()
    assert "libzmq" in libraries
    assert "torch" not in libraries
    assert "libmpi" not in libraries


def test_a_server_needs_only_its_own_parts_and_stops_cleanly(datasets, processes, tmp_path):
    dataset = shutil.copytree(datasets[4], tmp_path / "d", ignore=shutil.ignore_patterns("part-0"))
    server = processes.serve(dataset, "3,1")
    report = mqgnn_json("info", server.address)
    assert (report["servers"][0]["parts"], report["missing_parts"]) == ([1, 3], [0, 2])
    server.terminate()
    assert server.wait(30) == 0
    assert "has no part 4" in refusal("serve", dataset, "--parts", 4)


def test_missing_parts_and_mixed_datasets_are_refused_by_name(datasets, processes, tmp_path):
    first, other = processes.serve(datasets[4], "0,1,3"), processes.serve(datasets[3], 2)
    assert "holds part 2" in refusal("train", first.address, "-o", tmp_path, ranks=2)
    message = refusal("train", f"{first.address},{other.address}", "-o", tmp_path)
    assert all(word in message for word in ("different datasets", first.address, other.address))
    listed = mqgnn_json("info", f"{first.address},{other.address}", status=2)["servers"]
    assert sorted("different datasets" in entry.get("error", "") for entry in listed) == [
        False,
        True,
    ]


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_taken_address_is_refused_and_free_again_after_a_kill(
    datasets, processes, tmp_path_factory, transport
):
    wanted = (
        f"ipc://{tmp_path_factory.mktemp('s')}/s" if transport == "ipc" else "tcp://127.0.0.1:0"
    )
    first = processes.serve(datasets[1], 0, wanted)
    message = refusal("serve", datasets[1], "--listen", first.address, status=1)
    assert f"cannot listen on {first.address}" in message
    assert {"tcp": "Address already in use", "ipc": "another server"}[transport] in message
    assert mqgnn_json("info", first.address)["nodes"] == 600
    first.kill()
    first.wait()
    assert (
        mqgnn_json("info", processes.serve(datasets[1], 0, first.address).address)["nodes"] == 600
    )


def test_listening_beyond_loopback_needs_consent(tmp_path):
    assert "--insecure" in refusal("serve", tmp_path / "absent", "--listen", "tcp://*:0")


def test_trainers_wait_for_a_late_server_and_survive_its_restart(datasets, processes, tmp_path):
    server = processes.serve(datasets[1], 0)
    mqgnn("train", server.address, "-o", tmp_path / "calm", *SHORT, ranks=2)
    server.kill()
    trainer = processes.start("train", server.address, "-o", tmp_path / "run", *SHORT, ranks=2)
    wait_until(lambda: f"for the graph server at {server.address}" in trainer.messages())
    server = processes.serve(datasets[1], 0, server.address)
    wait_for_steps(tmp_path / "run")
    server.kill()
    server.wait()
    assert len(metrics(tmp_path / "run", "loss")) < 400
    processes.serve(datasets[1], 0, server.address)
    assert trainer.wait(120) == 0
    assert metrics(tmp_path / "run", "loss") == metrics(tmp_path / "calm", "loss")


@pytest.mark.parametrize("fault", [slow(signal.SIGKILL), signal.SIGSTOP])
def test_a_lost_server_ends_the_job_with_its_name(datasets, processes, tmp_path, fault):
    kept, lost = processes.serve(datasets[4], "0,1"), processes.serve(datasets[4], "2,3")
    graph = f"{kept.address},{lost.address}"
    job = processes.start("train", graph, "-o", tmp_path, *ENDLESS, "--timeout", 3, ranks=3)
    wait_for_steps(tmp_path)
    lost.send_signal(fault)
    assert job.wait(60) == 1
    assert f"parts 2,3 at {lost.address} did not answer for 3 s" in error_in(job.messages())
    assert mqgnn_json("info", kept.address)["nodes"] == 600


@pytest.mark.parametrize(("fault", "rank"), [("SIGSTOP", 0), slow("SIGSTOP", 1), ("SIGKILL", 1)])
def test_a_lost_rank_ends_the_job_with_its_name(datasets, processes, tmp_path, fault, rank):
    job = processes.start("train", datasets[4], "-o", tmp_path, *ENDLESS, "--timeout", 3, ranks=3)
    wait_for_steps(tmp_path)
    ranks = descendants(job.pid)
    os.kill(rank_process(job, rank), signal.Signals[fault])
    assert job.wait(60) != 0
    assert f"rank {rank} " in (error_in(job.messages()) if fault == "SIGSTOP" else job.messages())
    wait_until(lambda: not any(map(is_running, ranks)))


@pytest.mark.parametrize("fault", [signal.SIGKILL, slow(signal.SIGSTOP)])
def test_servers_outlive_a_job_that_ends_soon_after_losing_a_rank(
    datasets, processes, tmp_path, fault
):
    graph = processes.serve_in_halves(datasets[4])
    job = processes.start("train", graph, "-o", tmp_path / "a", *ENDLESS, "--timeout", 3, ranks=2)
    wait_for_steps(tmp_path / "a")
    os.kill(rank_process(job, 1), fault)
    assert job.wait(20) != 0
    summary = mqgnn_json("train", graph, "-o", tmp_path / "b", "--steps", 2, "--map", "none")
    assert summary["remote_bytes"] > 0


def test_a_rank_that_is_busy_for_three_time_outs_is_not_lost(datasets, processes, tmp_path):
    # Rank 1 is held up opening its graph, while rank 0 waits for it with a time-out of 2 s.
    mqgnn("train", datasets[1], "-o", tmp_path / "run", "--steps", 1)
    slow = processes.serve(datasets[1], 0)
    slow.send_signal(signal.SIGSTOP)
    job = ["-o", tmp_path / "p.csv", "--timeout"]
    second = [":", "-np", 1, "mqgnn", "predict", tmp_path / "run", slow.address, *job, 60]
    both = processes.start("predict", tmp_path / "run", datasets[1], *job, 2, *second, ranks=1)
    time.sleep(8)
    assert both.poll() is None
    slow.send_signal(signal.SIGCONT)
    assert both.wait(60) == 0


@pytest.mark.parametrize(
    ("variable", "ranks"), [("WORLD_SIZE", None), ("SLURM_NTASKS", None), ("SLURM_NTASKS", 2)]
)
def test_a_world_of_another_size_is_refused(datasets, tmp_path, variable, ranks):
    job = ["train", datasets[1], "-o", tmp_path]
    done = mqgnn(*job, ranks=ranks, status=2, env=os.environ | {variable: "4"})
    assert f"{variable} is 4, but MPI's world has size {ranks or 1}" in done.stderr


def test_a_replica_takes_over_from_a_lost_server(datasets, processes, tmp_path):
    replicas = [processes.serve(datasets[1], 0) for _ in range(3)]
    graph = ",".join(server.address for server in replicas)
    job = processes.start("train", graph, "-o", tmp_path / "run", *SHORT, ranks=2)
    wait_for_steps(tmp_path / "run")
    replicas[0].kill()
    replicas[1].send_signal(signal.SIGSTOP)
    assert steps_in(tmp_path / "run") < 400
    assert job.wait(120) == 0
    mqgnn("train", replicas[2].address, "-o", tmp_path / "calm", *SHORT, ranks=2)
    assert metrics(tmp_path / "run", "loss") == metrics(tmp_path / "calm", "loss")


def test_a_replica_that_comes_back_with_other_parts_is_passed_over(datasets, processes, tmp_path):
    first, second = (processes.serve(datasets[4], "0,1,2,3") for _ in range(2))
    job = processes.start("train", f"{first.address},{second.address}", "-o", tmp_path, *ENDLESS)
    wait_for_steps(tmp_path)
    first.kill()
    first.wait()
    processes.serve(datasets[4], "0,1", first.address)
    wait_until(lambda: "so a replica is asked" in job.messages())
    wait_for_steps(tmp_path, steps_in(tmp_path) + 50)


def test_a_job_is_unaffected_by_the_order_of_servers_and_by_the_death_of_another(
    datasets, processes, tmp_path
):
    graph = processes.serve_in_halves(datasets[4])
    victim = processes.start("train", graph, "-o", tmp_path / "victim", *ENDLESS)
    wait_for_steps(tmp_path / "victim")
    job = processes.start("train", graph, "-o", tmp_path / "run", *SHORT)
    wait_for_steps(tmp_path / "run")
    victim.kill()
    assert job.wait(120) == 0
    mqgnn("train", ",".join(reversed(graph.split(","))), "-o", tmp_path / "calm", *SHORT)
    assert metrics(tmp_path / "run", "loss") == metrics(tmp_path / "calm", "loss")


def test_a_job_ends_with_requests_outstanding(datasets, processes, tmp_path):
    server = processes.serve(datasets[1], 0)
    job = processes.start("train", server.address, "-o", tmp_path / "a", *ENDLESS, "--timeout", 999)
    wait_for_steps(tmp_path / "a")
    early = ["--steps", 10**9, "--map", "none", "--eval-every", 2, "--patience", 1, "--lr", 0]
    summary = mqgnn_json("train", server.address, "-o", tmp_path / "b", *early, "--queue-depth", 16)
    assert summary["stopped_early"]
    server.send_signal(signal.SIGSTOP)
    job.send_signal(signal.SIGINT)
    assert job.wait(20) == -signal.SIGINT


@pytest.mark.parametrize(("fault", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_launch_leaves_nothing_behind(datasets, processes, tmp_path, fault, status):
    earlier = set(Path("/dev/shm").iterdir())  # Process ids are reused.
    cluster = ["launch", "--servers", 2, "--trainers", 2]
    launcher = processes.start(*cluster, "train", datasets[4], "-o", tmp_path, *ENDLESS)
    wait_for_steps(tmp_path)
    children = descendants(launcher.pid)
    assert len(children) == 6  # With the agent and mpirun.
    (key,) = map(Path, set(re.findall(r"/tmp/mqgnn-[\w-]+\.key", " ".join(children.values()))))
    assert key.stat().st_mode & 0o777 == 0o600
    launcher.send_signal(signal.Signals[fault])
    assert launcher.wait(60) == status
    wait_until(lambda: not any(map(is_running, children)))
    assert {file for pid in children for file in Path("/dev/shm").glob(f"*_{pid}_*")} <= earlier
    assert not key.exists()
