"""Runs that are killed, signalled, damaged and resumed."""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
from contextlib import suppress

import numpy as np
import pytest

from support.commands import (
    descendants,
    error_in,
    is_running,
    kill_when,
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    rank_process,
    refusal,
    wait_for_steps,
    wait_until,
)
from support.graphs import read_weights

MODEL = ["--hidden", 16, "--fanout", "4,3", "--batch-size", 48, "--patience", 0]
LOCKSTEP = [*MODEL, "--sync", "lockstep", "--lr", 0.001]
ENDLESS = ["--steps", 10**9]


def saved_steps(run):
    return sorted(int(file.stem[5:]) for file in run.glob("checkpoints/step-*"))


def ignore_the_size_signal():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)


def assert_same_as_uninterrupted(run, job, steps, *, ranks=None, rtol=1e-3):
    whole = run.with_name("whole")
    expected = mqgnn_json(*job, "-o", whole, "--steps", steps, ranks=ranks)
    summary = json.loads((run / "summary.json").read_text())
    assert metrics(run, "step") == metrics(whole, "step")
    np.testing.assert_allclose(metrics(run, "loss"), metrics(whole, "loss"), rtol=rtol)
    assert (summary["steps"], summary["best_step"]) == (steps, expected["best_step"])
    for name, weights in read_weights(whole).items():
        np.testing.assert_allclose(read_weights(run)[name], weights, atol=rtol)


@pytest.mark.parametrize(("seed", "before", "after"), [(1, 3, 2), (2, None, 3)])
def test_a_run_killed_at_a_random_step_resumes_on_other_ranks(
    datasets, processes, tmp_path, seed, before, after
):
    run, job = tmp_path / "run", ["train", datasets[4], *LOCKSTEP, "--checkpoint-every", 7]
    first = processes.start(*job, "-o", run, *ENDLESS, ranks=before)
    wait_for_steps(run)
    target = random.Random(seed).randrange(10, 40)
    wait_until(lambda: len(metrics(run, "loss")) >= target)
    victims = list(descendants(first.pid)) if before else [first.pid]
    for pid in victims:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    first.wait(60)
    wait_until(lambda: not any(map(is_running, victims)))
    steps, newest = len(metrics(run, "loss")) + 20, saved_steps(run)[-1]
    done = mqgnn(*job, "-o", run, "--steps", steps, "--resume", ranks=after)
    assert f"resuming after step {newest}," in done.stderr
    assert_same_as_uninterrupted(run, job, steps)


def test_sigusr1_and_the_clock_save_without_changing_a_repeatable_run(
    datasets, processes, tmp_path
):
    run, job = tmp_path / "run", ["train", datasets[4], *MODEL, "--staleness", 2]
    first = processes.start(*job, "-o", run, *ENDLESS, ranks=2)
    wait_for_steps(run)
    assert saved_steps(run) == []
    first.send_signal(signal.SIGUSR1)
    wait_until(lambda: saved_steps(run))
    wait_until(lambda: len(metrics(run, "loss")) > saved_steps(run)[0])
    ranks = descendants(first.pid)
    os.kill(rank_process(first, 0), signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, ranks)))
    start = saved_steps(run)[-1]
    often = ["--checkpoint-seconds", 1e-6]
    mqgnn(*job, "-o", run, "--steps", start + 30, "--resume", *often, ranks=2)
    assert saved_steps(run)[0] > start
    assert_same_as_uninterrupted(run, job, start + 30, ranks=2, rtol=0)


@pytest.mark.parametrize(("ranks", "target"), [(None, "job"), (2, "rank"), (2, "job")])
def test_sigterm_saves_the_last_step_and_ends_the_job(datasets, processes, tmp_path, ranks, target):
    job = processes.start("train", datasets[4], *MODEL, "-o", tmp_path, *ENDLESS, ranks=ranks)
    wait_for_steps(tmp_path)
    os.kill(rank_process(job, 1) if target == "rank" else job.pid, signal.SIGTERM)
    status = job.wait(60)
    assert status != 0 if ranks else status == -signal.SIGTERM
    assert saved_steps(tmp_path) == [len(metrics(tmp_path, "loss"))]
    assert not (tmp_path / "summary.json").exists()


@pytest.mark.faults
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_write_that_is_cut_short_leaves_the_last_checkpoint_whole(
    datasets, processes, tmp_path, fault
):
    job = ["train", datasets[1], "--hidden", 1024, "--checkpoint-every", 1, "--no-eval"]
    first = processes.start(*job, "-o", tmp_path, *ENDLESS, preexec_fn=ignore_the_size_signal)
    wait_for_steps(tmp_path)
    if fault == "kill":
        kill_when(first, lambda: list(tmp_path.glob("checkpoints/.*.partial/new")))
    else:
        resource.prlimit(first.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert first.wait(60) != 0
    assert fault == "kill" or "checkpoints/" in error_in(first.messages())
    newest = saved_steps(tmp_path)[-1]
    done = mqgnn(*job, "-o", tmp_path, "--steps", newest + 2, "--resume")
    assert f"resuming after step {newest}," in done.stderr
    assert not list(tmp_path.glob("checkpoints/.*"))


def test_sigterm_before_the_first_step_ends_the_job_at_once(datasets, processes, tmp_path):
    server = processes.serve(datasets[1], 0)
    server.send_signal(signal.SIGSTOP)
    job = processes.start("train", server.address, "-o", tmp_path, "--timeout", 1000)
    wait_until(lambda: server.address in job.messages())
    job.terminate()
    assert job.wait(20) == -signal.SIGTERM


@pytest.fixture(scope="module")
def finished(datasets, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    job = ["train", datasets[3], *LOCKSTEP, "--steps", 20, "--checkpoint-every", 6]
    return run, job, mqgnn_json(*job, "-o", run, "--resume")


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def damage(run, step):
    file = run / f"checkpoints/step-{step:09}.safetensors"
    file.write_bytes(file.read_bytes()[:-9] + b"overwrite")
    return file


def test_resuming_a_finished_run_only_reports_it(finished, run):
    summary = mqgnn_json("train", "--config", run / "config.toml", "-o", run, "--resume")
    assert all(summary[key] == finished[2][key] for key in ("steps", "best_step", "valid", "test"))
    assert metrics(run, "step") == metrics(finished[0], "step")
    assert json.loads((run / "summary.json").read_text()) == finished[2]


@pytest.mark.faults
def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, run):
    assert saved_steps(run) == [18, 20]
    file = damage(run, 20)
    messages = mqgnn(*finished[1], "-o", run, "--resume").stderr
    assert f"warning: {file} is damaged" in messages
    assert "resuming after step 18" in messages
    assert (run / "metrics.jsonl").read_text() == (finished[0] / "metrics.jsonl").read_text()
    damage(run, 18), damage(run, 20)
    assert "no whole checkpoint is left" in refusal(*finished[1], "-o", run, "--resume", ranks=2)
    assert (run / "summary.json").exists()


def test_a_checkpoint_of_a_later_release_is_not_passed_over(finished, run):
    file = run / "checkpoints/step-000000020.safetensors"
    file.write_bytes(file.read_bytes().replace(b'"format_version":"3"', b'"format_version":"4"'))
    assert "upgrade mqgnn" in refusal(*finished[1], "-o", run, "--resume")


@pytest.mark.parametrize("command", ["train", "embed"])
def test_a_run_resumes_after_its_graph_is_cut_anew(datasets, tmp_path, command):
    job = LOCKSTEP if command == "train" else ["--dim", 8, "--batch-size", 16, "--no-eval"]
    job = [*job, "--resume", "--steps"]
    mqgnn(command, datasets[1], "-o", tmp_path / "whole", *job, 12)
    mqgnn(command, datasets[3], "-o", tmp_path / "run", *job, 4)
    again = partition(datasets[3], tmp_path / "again", 2, "--method", "hash")
    for graph, steps in ((datasets[4], 8), (again, 12)):
        assert "resuming after" in mqgnn(command, graph, "-o", tmp_path / "run", *job, steps).stderr
    wanted = metrics(tmp_path / "whole", "loss")
    assert metrics(tmp_path / "run", "loss") == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("name", ["features.npy", "labels.npy", "edge_index.npy"])
def test_a_run_does_not_resume_on_a_graph_that_differs_in_one_value(arrays, run, tmp_path, name):
    values = np.load(file := shutil.copytree(arrays, tmp_path / "in") / name)
    values.flat[0] = values.flat[np.flatnonzero(values != values.flat[0])[0]]
    np.save(file, values)
    other = partition(tmp_path / "in", tmp_path / "other", 3)
    message = refusal("train", other, "-o", run, "--resume")
    assert "step-000000020.safetensors is of another graph" in message


@pytest.mark.faults
@pytest.mark.parametrize("command", ["train", "embed"])
def test_a_job_writes_only_into_the_folder_that_it_locked(datasets, processes, tmp_path, command):
    run, job = tmp_path / "run", [command, datasets[1], "--batch-size", 16]
    old = processes.start(*job, "-o", run, "--epochs", 10**6, "--patience", 0)
    wait_for_steps(run)
    old.send_signal(signal.SIGSTOP)
    run.rename(tmp_path / "old")
    mqgnn(*job, "-o", run, "--steps", 2)
    files = {each: each.is_file() and each.read_bytes() for each in run.rglob("*")}
    old.send_signal(signal.SIGCONT)
    old.terminate()
    assert old.wait(60) == -signal.SIGTERM, old.messages()
    assert {each: each.is_file() and each.read_bytes() for each in run.rglob("*")} == files
    assert saved_steps(tmp_path / "old")[-1] == len(metrics(tmp_path / "old", "loss"))


def test_what_belongs_to_another_run_is_refused_by_name(run):
    def resume(*options):
        return "train", *options, "--config", run / "config.toml", "-o", run, "--resume"

    assert "is of sage with 2 layers, --hidden 16" in refusal(*resume("--hidden", 8))
    assert "was made with --batch-size 48" in refusal(*resume("--batch-size", 32))
    messages = mqgnn(*resume("--lr", 0.1, "--steps", 22)).stderr
    assert "warning: resuming with other settings: lr from 0.001 to 0.1\n" in messages


def test_a_new_run_drops_old_checkpoints_and_resume_replaces_no_finished_one(
    finished, datasets, run
):
    mqgnn("train", datasets[3], "-o", run, "--steps", 2, "--overwrite")
    assert saved_steps(run) == [2]
    shutil.rmtree(run / "checkpoints")
    assert "finished run without checkpoints" in refusal(*finished[1], "-o", run, "--resume")


def test_early_stopping_counts_on_across_a_resume(datasets, tmp_path):
    job = ["train", datasets[1], "--lr", 0, "--patience", 4, "--resume"]
    whole = mqgnn_json(*job, "-o", tmp_path / "whole")
    mqgnn(*job, "-o", tmp_path / "run", "--epochs", 3)
    resumed = mqgnn_json(*job, "-o", tmp_path / "run", "--epochs", 100)
    assert (resumed["epochs"], resumed["stopped_early"]) == (whole["epochs"], True) == (5, True)


def test_a_resumed_run_keeps_its_own_settings_unless_they_are_given(datasets, tmp_path):
    own = ["--lr", 0.03, "--dropout", 0.1, "--fanout", "2,2", "--class-weights", "1,2,3,4"]
    job = ["train", datasets[1], "--sync", "lockstep", "--batch-size", 64, "--hidden", 8, *own]
    mqgnn(*job, "-o", tmp_path / "whole", "--steps", 9)
    mqgnn(*job, "-o", tmp_path / "run", "--steps", 4)
    resume = ["train", datasets[1], "-o", tmp_path / "run", "--resume"]
    assert "--hidden 8" in refusal(*resume, "--hidden", 4)
    assert "other settings" not in mqgnn(*resume, "--steps", 9, ranks=2).stderr
    whole = metrics(tmp_path / "whole", "loss")
    assert metrics(tmp_path / "run", "loss") == pytest.approx(whole, rel=1e-4)
    assert "other settings: lr from 0.03 to 0.5\n" in mqgnn(*resume, "--lr", 0.5).stderr


def test_init_from_starts_a_new_run_at_anothers_weights(datasets, run, tmp_path):
    job = ["train", datasets[4], "-o", tmp_path / "tuned", "--init-from", run, "--steps", 1]
    assert "is of sage with 2 layers, --hidden 16" in refusal(*job)
    assert "has no model.safetensors" in refusal(*job[:5], tmp_path, *MODEL)
    assert mqgnn_json(*job, *MODEL, "--lr", 0, ranks=2)["steps"] == 1
    for name, weights in read_weights(run).items():
        np.testing.assert_array_equal(read_weights(tmp_path / "tuned")[name], weights)


def test_a_job_on_another_host_is_known_by_its_lock_on_the_metrics(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, "--resume", "--no-eval", "--steps"]
    mqgnn(*job, 2)
    with (tmp_path / "metrics.jsonl").open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another job is writing" in refusal(*job, 4)
    assert len(metrics(tmp_path, "loss")) == 2
