"""The whole trainer on emulated GPUs, as real processes under mpirun."""

import os
import re
import signal

import numpy as np
import pytest

from support.commands import (
    descendants,
    error_in,
    is_running,
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    rank_process,
    refusal,
    wait_for_steps,
    wait_until,
)
from support.gpus import JOB, counts_of, use_gpus
from support.graphs import read_weights
from support.shops import assert_same_embedding, embed, write_shop


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    with use_gpus("emulated", monkeypatch):
        yield


@pytest.fixture(scope="module")
def on_cpu(datasets, tmp_path_factory):
    run = tmp_path_factory.mktemp("on-cpu")
    return run, mqgnn_json("train", datasets[1], "-o", run, *JOB, "--device", "cpu")


def assert_same_run(run, summary, on_cpu):
    baseline, expected = on_cpu
    assert (summary["device"], expected["device"]) == ("cuda", "cpu")
    np.testing.assert_allclose(metrics(run, "loss"), metrics(baseline, "loss"), rtol=1e-4)
    for name, weights in read_weights(baseline).items():
        np.testing.assert_allclose(read_weights(run)[name], weights, atol=1e-4)
    assert summary["test"] == pytest.approx(expected["test"], abs=0.02)


@pytest.mark.parametrize(
    ("ranks", "options", "collectives"),
    [(None, [], None), (2, [], "nccl"), (2, ["--collectives", "mpi"], "mpi")],
)
def test_gpus_are_taken_by_default_and_give_the_cpus_model(
    on_cpu, datasets, tmp_path, ranks, options, collectives
):
    summary = mqgnn_json("train", datasets[4], "-o", tmp_path, *JOB, *options, ranks=ranks)
    assert_same_run(tmp_path, summary, on_cpu)
    assert summary["collectives"] == collectives
    assert (summary["device_hit_rate"], summary["bus_bytes"]) == (1, 0)
    assert min(summary["phase_seconds"].values()) >= -1e-6


def test_a_run_moves_between_the_cpu_and_gpus_by_its_checkpoints(on_cpu, datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, *JOB[:-4], "--sync", "lockstep", "--resume"]
    mqgnn(*job, "--steps", 4, "--device", "cpu")
    mqgnn(*job, "--steps", 9, ranks=2)
    mqgnn(*job, "--steps", 14, "--device", "cpu")
    np.testing.assert_allclose(metrics(tmp_path, "loss"), metrics(on_cpu[0], "loss"), rtol=1e-4)


def test_an_early_stop_of_a_split_job_frees_its_batches_on_the_gpus(datasets, tmp_path):
    job = ["--strategy", "split", "--hidden", 8, "--lr", 0, "--patience", 1]
    assert mqgnn_json("train", datasets[4], "-o", tmp_path, *job, ranks=2)["stopped_early"]


def test_more_ranks_than_gpus_share_them_and_say_so(datasets, tmp_path):
    done = mqgnn("train", datasets[4], "-o", tmp_path, "--steps", 25, "--hidden", 8, ranks=3)
    assert "3 ranks share 2 GPUs, so gradients are reduced through MPI" in done.stderr
    assert metrics(tmp_path, "loss")[-1] < metrics(tmp_path, "loss")[0]


def test_remote_rows_pass_through_both_caches(on_cpu, datasets, tmp_path):
    job = ["train", datasets[4], "-o", tmp_path, *JOB, "--map", "none"]
    caches = ["--device-cache", "4K", "--cache", "4K"]
    summary = mqgnn_json("launch", "--servers", 2, "--trainers", 2, *job, *caches)
    assert_same_run(tmp_path, summary, on_cpu)
    assert 0 < summary["device_hit_rate"] < summary["cache_hit_rate"] < 1
    assert summary["bus_bytes"] > 0


def test_local_ranks_take_the_visible_gpus_in_order(monkeypatch):
    monkeypatch.setenv("MQGNN_EMULATED_GPUS", "4")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    report = mqgnn_json("doctor", ranks=2)
    assert " at 0000:03:00" in report["gpus"]["rank 0"]
    assert " at 0000:01:00" in report["gpus"]["rank 1"]
    assert set(report["links"]) == {"MPI", "NCCL", "ranks that can shard one device cache"}
    assert {"NCCL all-to-all", "GPU activation", "training: bf16"} < set(report["checks"])
    assert set(report["checks"].values()) == {"ok"}


def test_one_rank_without_a_gpu_is_an_error_or_a_warning(datasets, tmp_path):
    def job(device):
        words = ["train", datasets[1], "-o", tmp_path / device, "--steps", 1, "--device", device]
        return [*words, ":", "-np", 1, "env", "CUDA_VISIBLE_DEVICES=9", "mqgnn", *words]

    message = refusal(*job("cuda"), ranks=1)
    assert "rank 1 on " in message
    assert 'device is detected (emulated), with CUDA_VISIBLE_DEVICES="9"' in message
    assert "warning: computing on the CPU: rank 1 on " in mqgnn(*job("auto"), ranks=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device-memory", "1K"], "raise --device-memory"),
        (["--device-memory", "1M"], "bytes on the GPU, and "),
        (["--device-memory", "2G"], "the GPU has 1.0 GiB free"),
        (
            ["--device-memory", "20K", "--hidden", 1, "--device-cache", "1G"],
            "cache needs 28,800 bytes",
        ),
        (["--device-memory", "1M", "--sample-on", "device"], "bytes for the topology"),
    ],
)
def test_what_does_not_fit_the_gpu_is_refused(datasets, tmp_path, options, message):
    assert message in refusal("train", datasets[1], "-o", tmp_path, *options)


def test_a_full_batch_is_admitted_with_the_outputs_that_autograd_keeps(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, "--strategy", "full", "--hidden", 1000]
    message = refusal(*job, "--device-memory", "8M")
    needed = int(re.search(r"needs at least ([\d,]+) bytes", message)[1].replace(",", ""))
    # The hidden layer's output, its gradient, and its product before the activation.
    assert needed > 3 * 600 * 1000 * 4 + 600 * 2000 * 4


@pytest.mark.parametrize("cache", ["auto", "1G"])
def test_all_rows_are_kept_where_buffers_of_misses_would_not_fit(tmp_path, cache):
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 500, "--features", 2000)  # 4 MB of rows.
    dataset = partition(tmp_path / "in", tmp_path / "dataset", 1)
    job = ["--steps", 1, "--no-eval", "--hidden", 4, "--batch-size", 8, "--device-memory", "20M"]
    done = mqgnn("train", dataset, "-o", tmp_path / "run", *job, "--device-cache", cache)
    assert "sampling on the GPU" in done.stderr
    assert "the device cache has 500 of 500 rows" in done.stderr


def test_predict_refuses_cuda_without_a_gpu(on_cpu, datasets, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    job = ["predict", on_cpu[0], datasets[1], "-o", tmp_path / "p.csv", "--device", "cuda"]
    assert "no usable GPU" in refusal(*job)


def test_a_loss_that_is_not_finite_stops_every_rank(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, *JOB, "--lr", 1e30, "--no-eval"]
    assert "the loss is not finite at step 2" in refusal(*job, status=1, ranks=2)


@pytest.mark.parametrize("fault", ["SIGSTOP", "SIGKILL"])
def test_a_rank_lost_inside_nccl_ends_the_job_with_its_name(datasets, processes, tmp_path, fault):
    endless = ["--steps", 10**9, "--no-eval", "--batch-size", 32, "--hidden", 8, "--timeout", 3]
    job = processes.start("train", datasets[4], "-o", tmp_path, *endless, ranks=2)
    wait_for_steps(tmp_path)
    ranks = descendants(job.pid)
    os.kill(rank_process(job, 1), signal.Signals[fault])
    assert job.wait(60) != 0
    assert "rank 1 " in (error_in(job.messages()) if fault == "SIGSTOP" else job.messages())
    wait_until(lambda: not any(map(is_running, ranks)))


@pytest.fixture
def lazy_gpus(monkeypatch):
    """They do next to nothing until something waits for it."""
    monkeypatch.setenv("MQGNN_EMULATED_DELAY", "300")


def test_predict_names_a_broken_link_and_writes_nothing(
    lazy_gpus, on_cpu, datasets, tmp_path, monkeypatch
):
    monkeypatch.setenv("MQGNN_EMULATED_BAD_LINK", "1")
    job = ["predict", on_cpu[0], datasets[4], "-o", tmp_path / "p.csv"]
    assert "NCCL failed" in refusal(*job, status=1, ranks=2)
    assert not (tmp_path / "p.csv").exists()


def test_a_lazy_gpu_gets_many_wide_rows(lazy_gpus, tmp_path):
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 1100, "--features", 4000)  # Over 16 MiB.
    job = ["train", partition(tmp_path / "in", tmp_path / "set", 1), "--steps", 2, "--hidden", 2]
    job += ["--fanout", 2, "--batch-size", 8, "--no-eval", "--sync", "lockstep"]
    for device in ("cpu", "cuda"):
        mqgnn(*job, "-o", tmp_path / device, "--device", device)
    found, expected = (metrics(tmp_path / device, "loss") for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_lazy_gpu_gets_a_first_layer_from_the_host_in_pieces(lazy_gpus, datasets, tmp_path):
    job = [
        "train",
        datasets[1],
        *JOB[:-4],
        "--steps",
        1,
        "--binary",
        "--memory",
        "1M",
        "--hidden",
        64,
    ]
    mqgnn(*job, "-o", tmp_path / "cpu", "--device", "cpu")
    assert "from the second layer on" in mqgnn(*job, "-o", tmp_path / "cuda").stderr
    found, expected = (metrics(tmp_path / device, "valid_loss") for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=1e-2)


def test_embed_keeps_a_few_steps_ahead_of_a_lazy_gpu(lazy_gpus, tmp_path):
    dataset = partition(write_shop(tmp_path / "in"), tmp_path / "set", 1)
    job = ["--dim", 4, "--batch-size", 8, "--walk-length", 3, "--steps", 21, "--pass-steps", 20]
    embed(dataset, tmp_path / "cpu", *job, "--device", "cpu")
    (counts,), _ = counts_of(mqgnn, tmp_path, "embed", dataset, "-o", tmp_path / "gpu", *job)
    assert_same_embedding(tmp_path / "gpu", tmp_path / "cpu")
    assert counts["most_queued"] < 60
