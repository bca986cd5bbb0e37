"""`mqgnn launch` on one host."""

import json
import os
import re
import shlex
import signal
import socket
import sys
from contextlib import suppress

import numpy as np

from support.commands import (
    descendants,
    error_in,
    metrics,
    mqgnn,
    mqgnn_json,
    rank_process,
    refusal,
    steps_in,
    wait_for_steps,
    wait_until,
)

CLUSTER = ["launch", "--servers", 2, "--trainers", 2]
JOB = ["--no-eval", "--batch-size", 32, "--map", "none", "--hidden", 16, "--sync", "lockstep"]
ENDLESS = [*JOB, "--steps", 10**9]


def kill_server(launcher, parts):
    for pid, line in descendants(launcher.pid).items():
        if f"--parts {parts} " in line:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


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


def test_output_is_labelled_and_other_users_are_kept_out(datasets):
    program = 'mqgnn info "$MQGNN_SERVERS" >&2 && env -u MQGNN_KEY mqgnn info "$MQGNN_SERVERS"'
    done = mqgnn("launch", "--dataset", datasets[1], "--", "sh", "-c", program, status=2)
    assert re.search(r"^\[server 0\] .* serving part 0", done.stderr, re.MULTILINE)
    assert re.search(r"^\[trainers\] error: .* needs a key", done.stderr, re.MULTILINE)
    mqgnn("launch", "--insecure", "--dataset", datasets[1], "--", "sh", "-c", program)


def test_a_dry_run_prints_commands_that_a_shell_would_take(datasets, tmp_path):
    job = ["train", str(datasets[4]), "-o", str(tmp_path / "it's a run")]
    hosts = ["--hosts", "localhost,b.invalid:2", "--port", 5700, "--interface", "ib0"]
    lines = mqgnn("launch", "--dry-run", *hosts, *job).stdout.splitlines()
    assert len(lines) == 3
    assert "serve --parts 0,1 " in lines[0]
    assert "--host b.invalid:1 " in lines[1]
    assert "--listen tcp://b.invalid:5700" in lines[1]
    assert "-np 3 " in lines[2]
    ranks = shlex.split(shlex.split(lines[2])[-1])
    assert ranks[-3:] == job[1:]
    assert {"OMPI_MCA_btl_tcp_if_include=ib0", "NCCL_SOCKET_IFNAME==ib0"} < set(ranks)
    assert not list(tmp_path.iterdir())


def test_srun_gets_the_list_of_hosts_without_their_number(datasets, tmp_path):
    launch = ["launch", "--dry-run", "--starter", "srun", "--hosts", "a.invalid,b.invalid:2"]
    allocation = os.environ | {"SLURM_JOB_NODELIST": "a.invalid,b.invalid"}
    lines = mqgnn(*launch, "train", datasets[4], "-o", tmp_path, env=allocation).stdout
    assert "--ntasks=3 --distribution=arbitrary --nodelist=a.invalid,b.invalid,b.invalid" in lines
    assert "--nodes" not in lines


def test_a_taken_port_and_an_unknown_interface_are_refused(datasets, tmp_path):
    job = ["train", datasets[4], "-o", tmp_path]
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert f"port {port} is in use" in refusal("launch", "--port", port, *job, status=1)
    for words in (["launch", "--interface", "none9", *job], [*job, "--interface", "none9"]):
        assert re.search(r"no interface none9 .* lo \(127", refusal(*words))


def test_a_dead_server_is_started_again_unless_it_keeps_dying(datasets, processes, tmp_path):
    launcher = processes.start(*CLUSTER, "train", datasets[4], "-o", tmp_path, *ENDLESS)
    wait_for_steps(tmp_path)
    kill_server(launcher, "2,3")
    wait_for_steps(tmp_path, steps_in(tmp_path) + 100)
    assert len(set(re.findall(r"serving parts 2,3 .* at (.*)", launcher.messages()))) == 1
    assert launcher.messages().count("serving parts 2,3") == 2
    wait_until(lambda: kill_server(launcher, "2,3") or launcher.poll() is not None)
    assert launcher.returncode == 1
    assert "the server of parts 2,3" in error_in(launcher.messages())


def test_sigusr1_and_sigterm_reach_the_ranks_and_save(datasets, processes, tmp_path):
    launcher = processes.start(*CLUSTER, "train", datasets[4], "-o", tmp_path, *ENDLESS)
    wait_for_steps(tmp_path)
    launcher.send_signal(signal.SIGUSR1)
    wait_until(lambda: list(tmp_path.glob("checkpoints/step-*")))
    wait_for_steps(tmp_path, steps_in(tmp_path) + 5)
    launcher.terminate()
    assert launcher.wait(60) == 143
    assert (tmp_path / f"checkpoints/step-{steps_in(tmp_path):09}.safetensors").exists()


def test_max_restarts_resumes_its_own_run_and_no_other(datasets, processes, tmp_path):
    run, job = tmp_path / "run", ["train", datasets[4], *JOB, "--steps", 300, "--lr", 0.001]
    launch = [*CLUSTER, "--max-restarts", 1, *job, "--checkpoint-every", 10, "-o", run]
    launcher = processes.start(*launch)
    wait_for_steps(run, 25)
    os.kill(rank_process(launcher, 1), signal.SIGKILL)
    assert launcher.wait(120) == 0
    assert re.search(r"restart 1 of 1.*resuming after step [1-9]", launcher.messages(), re.DOTALL)
    mqgnn(*job, "-o", tmp_path / "calm")
    np.testing.assert_allclose(metrics(run, "loss"), metrics(tmp_path / "calm", "loss"), rtol=1e-3)
    assert "already holds a run" in refusal(*launch)


def test_restarts_run_out_and_any_program_can_count_them():
    launch = ["launch", "--servers", 0, "--max-restarts", 1]
    done = mqgnn(*launch, "--", "sh", "-c", "echo $MQGNN_RESTARTS; exit 7", status=7)
    assert done.stdout == "0\n1\n"


def test_each_attempt_has_a_key_file_of_its_own(datasets):
    launch = ["launch", "--dataset", datasets[1], "--max-restarts", 1]
    done = mqgnn(*launch, "--", "sh", "-c", "ls $MQGNN_KEY; exit 7", status=7)
    assert len(set(done.stdout.split())) == 2
