"""Servers, ranks and the launcher as real processes, with real signals."""

import json
import os
import shutil
import signal
import sys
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
    wait_for_steps,
    wait_until,
)

ENDLESS = ["--steps", 10**9, "--no-eval", "--batch-size", 32, "--map", "none"]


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
    assert mqgnn_json("info", first.address)["nodes"] == 600
    first.kill()
    first.wait()
    assert (
        mqgnn_json("info", processes.serve(datasets[1], 0, first.address).address)["nodes"] == 600
    )


def test_listening_beyond_loopback_needs_consent(tmp_path):
    assert "--insecure" in refusal("serve", tmp_path / "absent", "--listen", "tcp://*:0")


def test_trainers_wait_for_a_late_server_and_survive_its_restart(datasets, processes, tmp_path):
    job = ["--steps", 400, "--no-eval", "--batch-size", 32, "--map", "none", "--hidden", 16]
    server = processes.serve(datasets[1], 0)
    mqgnn("train", server.address, "-o", tmp_path / "calm", *job, ranks=2)
    server.kill()
    trainer = processes.start("train", server.address, "-o", tmp_path / "run", *job, ranks=2)
    wait_until(lambda: f"for the graph server at {server.address}" in trainer.messages())
    server = processes.serve(datasets[1], 0, server.address)
    wait_for_steps(tmp_path / "run")
    server.kill()
    server.wait()
    assert len(metrics(tmp_path / "run", "loss")) < 400
    processes.serve(datasets[1], 0, server.address)
    assert trainer.wait(120) == 0
    assert metrics(tmp_path / "run", "loss") == metrics(tmp_path / "calm", "loss")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_server_ends_the_job_with_its_name(datasets, processes, tmp_path, fault):
    kept, lost = processes.serve(datasets[4], "0,1"), processes.serve(datasets[4], "2,3")
    graph = f"{kept.address},{lost.address}"
    job = processes.start("train", graph, "-o", tmp_path, *ENDLESS, "--timeout", 3, ranks=3)
    wait_for_steps(tmp_path)
    lost.send_signal(fault)
    assert job.wait(60) == 1
    assert f"parts 2,3 at {lost.address} did not answer for 3 s" in error_in(job.messages())
    assert mqgnn_json("info", kept.address)["nodes"] == 600


@pytest.mark.parametrize(("fault", "rank"), [("SIGSTOP", 0), ("SIGSTOP", 1), ("SIGKILL", 1)])
def test_a_lost_rank_ends_the_job_with_its_name(datasets, processes, tmp_path, fault, rank):
    job = processes.start("train", datasets[4], "-o", tmp_path, *ENDLESS, "--timeout", 3, ranks=3)
    wait_for_steps(tmp_path)
    ranks = descendants(job.pid)
    os.kill(rank_process(job, rank), signal.Signals[fault])
    assert job.wait(60) != 0
    assert f"rank {rank} " in (error_in(job.messages()) if fault == "SIGSTOP" else job.messages())
    wait_until(lambda: not any(map(is_running, ranks)))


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


def test_a_world_that_another_launcher_started_is_refused(datasets, tmp_path):
    message = refusal("train", datasets[1], "-o", tmp_path, env=os.environ | {"WORLD_SIZE": "4"})
    assert "WORLD_SIZE is 4, but MPI's world has size 1" in message


def test_launch_trains_and_predicts_with_one_json_object(datasets, tmp_path):
    cluster = ["launch", "--servers", 2, "--trainers", 2]
    run, output = tmp_path / "a run; $x", tmp_path / "p.csv"
    summary = mqgnn_json(*cluster, "train", "--steps", 3, "--map", "none", datasets[4], "-o", run)
    assert (summary["ranks"], summary["steps"]) == (2, 3)
    assert summary["remote_bytes"] > 0
    report = mqgnn(*cluster, "--json", "predict", run, datasets[4], "-o", output).stdout
    assert json.loads(report)["nodes"] == len(output.read_text().splitlines()) - 1 == 600


def test_launch_gives_any_program_the_servers_and_passes_on_its_status(datasets):
    program = "import os; print(os.environ['MQGNN_SERVERS']); exit(7)"
    cluster = ["launch", "--servers", 3, "--dataset", datasets[4]]
    done = mqgnn(*cluster, "--", sys.executable, "-c", program, status=7)
    assert done.stdout.count("tcp://127.0.0.1:") == 3


def test_launch_refuses_bad_jobs_before_starting_anything(datasets, tmp_path):
    job = ["train", datasets[4], "-o", tmp_path]
    assert "too few for 5 servers" in refusal("launch", "--servers", 5, *job)
    assert "--lr" in refusal("launch", *job, "--lr", "fast")
    assert "say what to launch" in refusal("launch", "--servers", 2)


@pytest.mark.parametrize(("fault", "status"), [("SIGINT", 130), ("SIGKILL", -9), ("server", 1)])
def test_launch_leaves_no_process_behind(datasets, processes, tmp_path, fault, status):
    cluster = ["launch", "--servers", 2, "--trainers", 2]
    launcher = processes.start(*cluster, "train", datasets[4], "-o", tmp_path, *ENDLESS)
    wait_for_steps(tmp_path)
    children = descendants(launcher.pid)
    assert len(children) == 5
    if fault == "server":
        os.kill(next(pid for pid, line in children.items() if "2,3" in line), signal.SIGKILL)
    else:
        launcher.send_signal(signal.Signals[fault])
    assert launcher.wait(60) == status
    wait_until(lambda: not any(map(is_running, children)))
    assert not [file for pid in children for file in Path("/dev/shm").glob(f"*_{pid}_*")]
    if fault == "server":
        assert "the server of parts 2,3" in error_in(launcher.messages())
