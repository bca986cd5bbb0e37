"""What split and full have in common: every task, checkpoints, and faults."""

import os
import signal

import numpy as np
import pytest

from support.commands import (
    error_in,
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    rank_process,
    refusal,
    wait_for_steps,
)
from support.graphs import community_graph, write_arrays
from support.tasks import many_graphs, shop_graph, with_labels
from support.tiers import slow

JOB = ["--sync", "lockstep", "--hidden", 8, "--steps", 8]
# The job of --strategy data on one rank that a full batch must equal.
AS_FULL = ["--fanout", "-1,-1", "--batch-size", 10**6]
SAMPLED = ["--fanout", "3,3", "--batch-size", 32]


def cut(folder, arrays, *options):
    return partition(write_arrays(folder / "in", arrays), folder / "set", 4, *options)


def typed(folder):
    shop_graph(folder / "in", 60, 20)
    return partition(folder / "in", folder / "set", 4)


def assert_same(run, summary, baseline, expected):
    np.testing.assert_allclose(metrics(run, "loss"), metrics(baseline, "loss"), rtol=1e-4)
    np.testing.assert_allclose(
        metrics(run, "valid_loss"), metrics(baseline, "valid_loss"), rtol=1e-4
    )
    assert summary["test"] == pytest.approx(expected["test"], rel=1e-3)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (typed, ["--model", "rgcn"]),
        (lambda folder: cut(folder, many_graphs(60)), ["--task", "graph", "--layers", 2]),
        slow(lambda folder: cut(folder, with_labels("several", 200), "--float16"), []),
        slow(lambda folder: cut(folder, community_graph(200)), ["--class-weights", "1,2,3,4"]),
        slow(lambda folder: cut(folder, community_graph(200), "--binary"), ["--binary"]),
    ],
    ids=["types", "graphs", "several labels", "class weights", "bits"],
)
def test_other_graphs_and_tasks_train_and_score_as_on_one_rank(tmp_path, make, options):
    job = ["train", make(tmp_path), *JOB, *options, "--overwrite", "-o"]
    for own, baseline in ((["split", *SAMPLED], SAMPLED), (["full", "--pieces", 2], AS_FULL)):
        expected = mqgnn_json(*job, tmp_path / "one", *baseline)
        summary = mqgnn_json(*job, tmp_path / "three", "--strategy", *own, ranks=3)
        assert_same(tmp_path / "three", summary, tmp_path / "one", expected)


def test_links_stay_hidden_under_split_and_are_learnt_in_a_full_batch(tmp_path):
    dataset = cut(tmp_path, community_graph(300), "--link-split", "0.8,0.1,0.1")
    job = ["train", dataset, "--task", "link", "--model", "gcn", *JOB, "--overwrite", "-o"]
    for own, baseline in ((["split", *SAMPLED], SAMPLED), (["full"], ["--strategy", "full"])):
        expected = mqgnn_json(*job, tmp_path / "one", *baseline)
        summary = mqgnn_json(*job, tmp_path / "three", "--strategy", *own, ranks=3)
        assert_same(tmp_path / "three", summary, tmp_path / "one", expected)
    assert summary["test"] > 0.7


@pytest.mark.faults
@pytest.mark.parametrize("fault", [signal.SIGKILL, slow(signal.SIGSTOP)])
@pytest.mark.parametrize("strategy", ["split", slow("full")])
def test_a_lost_rank_is_named_and_the_run_resumes_on_others(
    datasets, processes, tmp_path, strategy, fault
):
    job = ["train", datasets[4], "--strategy", strategy, "--sync", "lockstep", "--no-eval"]
    job += ["--hidden", 8, "--lr", 0.001, "--checkpoint-every", 5]
    run = tmp_path / "run"
    lost = processes.start(*job, "-o", run, "--steps", 10**9, "--timeout", 3, ranks=4)
    wait_for_steps(run, 8)
    os.kill(rank_process(lost, 2), fault)
    assert lost.wait(60) != 0
    if fault == signal.SIGSTOP:
        assert "rank 2 on " in error_in(lost.messages())
    else:
        assert "rank 2 " in lost.messages()
    saved = max(int(file.stem.removeprefix("step-")) for file in run.glob("checkpoints/step-*"))
    assert (
        "resuming after step"
        in mqgnn(*job, "-o", run, "--steps", saved + 5, "--resume", ranks=3).stderr
    )
    mqgnn(*job, "-o", tmp_path / "calm", "--steps", saved + 5)
    np.testing.assert_allclose(metrics(run, "loss"), metrics(tmp_path / "calm", "loss"), atol=1e-4)


@pytest.mark.slow
@pytest.mark.faults
def test_a_lost_server_ends_a_split_job_with_its_name(datasets, processes, tmp_path):
    kept, lost = processes.serve(datasets[4], "0,1,2"), processes.serve(datasets[4], "3")
    job = ["--strategy", "split", "--steps", 10**9, "--no-eval", "--map", "none", "--timeout", 3]
    graph = f"{kept.address},{lost.address}"
    trainer = processes.start("train", graph, "-o", tmp_path, *job, ranks=4)
    wait_for_steps(tmp_path)
    lost.kill()
    assert trainer.wait(60) == 1
    assert f"part 3 at {lost.address} did not answer" in error_in(trainer.messages())


@pytest.mark.parametrize("strategy", ["split", "full"])
def test_an_infinite_loss_stops_all_ranks_with_one_message(datasets, tmp_path, strategy):
    job = ["--strategy", strategy, "--lr", 1e30, "--no-eval"]
    assert "not finite" in refusal("train", datasets[3], "-o", tmp_path, *job, ranks=3, status=1)
