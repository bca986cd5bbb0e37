"""The whole trainer on emulated GPUs, as real processes under mpirun."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.commands import (
    PATIENCE,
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
from support.graphs import read_weights, write_arrays
from support.shops import assert_same_embedding, embed, write_shop
from support.tasks import many_graphs, shop_graph, with_words
from support.tiers import slow

BUILD = Path(os.environ["MQGNN_BUILD"])
JOB = ["--hidden", 16, "--fanout", "4,3", "--batch-size", 64, "--steps", 14, "--sync", "lockstep"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulated")
    for name in ("mqgnn", "mqgnn-partition", "mqgnn-serve"):
        shutil.copy(BUILD / "bin" / name, folder)
    shutil.copy(BUILD / "tests/emulated_train", folder / "mqgnn-train")
    return folder


@pytest.fixture(autouse=True)
def two_gpus(programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("MQGNN_EMULATED_GPUS", "2")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    # For the emulated NCCL's messages, which a killed rank leaves behind.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("TMPDIR", folder)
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


@pytest.mark.parametrize("strategy", ["split", "full"])
@pytest.mark.parametrize("kind", ["plain", slow("binary"), "types", slow("links")])
def test_split_and_full_give_on_gpus_what_they_give_on_the_cpu(arrays, tmp_path, strategy, kind):
    if kind == "types":
        shop_graph(arrays := tmp_path / "in", 60, 20)
    cut = ["--link-split", "0.9,0.05,0.05"] if kind == "links" else []
    job = ["train", partition(arrays, tmp_path / "set", 4, *cut), "--strategy", strategy]
    job += ["--hidden", 8, "--steps", 4, "--sync", "lockstep"]
    job += {"binary": ["--binary"], "links": ["--task", "link"]}.get(kind, [])
    for device in ("cpu", "cuda"):
        summary = mqgnn_json(*job, "-o", tmp_path / device, "--device", device, ranks=2)
    assert summary["collectives"] == "nccl"
    for key in ("loss", "valid_loss"):
        found, expected = (metrics(tmp_path / device, key) for device in ("cuda", "cpu"))
        np.testing.assert_allclose(found, expected, rtol=1e-2 if kind == "binary" else 1e-4)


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


@pytest.mark.parametrize("cache", ["auto", "1G"])
def test_all_rows_are_kept_where_buffers_of_misses_would_not_fit(tmp_path, cache):
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 500, "--features", 2000)  # 4 MB of rows.
    dataset = partition(tmp_path / "in", tmp_path / "dataset", 1)
    job = ["--steps", 1, "--no-eval", "--hidden", 4, "--batch-size", 8, "--device-memory", "20M"]
    done = mqgnn("train", dataset, "-o", tmp_path / "run", *job, "--device-cache", cache)
    assert "sampling on the GPU" in done.stderr
    assert "the device cache has 500 of 500 rows" in done.stderr


def test_predict_says_that_it_leaves_the_gpu_idle(on_cpu, datasets, tmp_path, monkeypatch):
    job = ["predict", on_cpu[0], datasets[1], "-o", tmp_path / "p.csv", "--device", "cuda"]
    assert "warning: predict computes on the CPU" in mqgnn(*job).stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no usable GPU" in refusal(*job, "--overwrite")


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


def test_the_gpu_check_passes_and_reaches_its_timings(tmp_path):
    line = [BUILD / "tests/emulated_gpu_check", tmp_path, "100"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, check=True)
    assert "ok      NCCL all-to-all" in done.stdout
    assert "step, bf16\t" in (tmp_path / "timings.tsv").read_text()


@pytest.mark.parametrize("strategy", ["data", slow("split")])
def test_typed_features_stay_on_the_gpu_as_far_as_they_fit(tmp_path, strategy):
    shop_graph(tmp_path / "in", 60, 4)
    job = ["train", partition(tmp_path / "in", tmp_path / "set", 2), *JOB, "--strategy", strategy]
    job += ["-o", run := tmp_path / "run", "--overwrite", "--no-eval"]
    mqgnn(*job, "--device", "cpu")
    expected = metrics(run, "loss")
    for cache, whole in ((["--device-cache", 200], False), ([], True)):
        summary = mqgnn_json(*job, "--device", "cuda", *cache, ranks=2)
        np.testing.assert_allclose(metrics(run, "loss"), expected, rtol=1e-4)
        assert summary["device_hit_rate"] > 0
        assert (summary["device_hit_rate"] == 1) == (summary["bus_bytes"] == 0) == whole


@pytest.mark.parametrize(
    ("cut", "options"),
    [
        ("typed", "--model rgcn --class-weights balanced"),
        slow("typed", "--model gat --residual"),
        ("--link-split 0.8,0.1,0.1", "--task link --decoder mlp"),
        ("--binary", "--binary --device-cache 500"),
        ("graphs", "--task graph"),
        ("words", "--model gat --heads 2"),
        slow("words", "--strategy split"),
        slow("words", "--strategy full --model gcn"),
        slow("words", "--model sage-max"),
        # So wide that the CPU weighs the sources before it multiplies.
        ("", "--model gat --heads 8 --hidden 128 --fanout 3,3,3 --residual --layer-norm"),
        ("", "--model transformer --heads 8 --hidden 128 --fanout 3,3,3"),
        ("", "--model gin --residual --layer-norm"),
        ("", "--sampler ladies --debias --layer-size 30"),
    ],
)
def test_other_inputs_tasks_and_samplers_give_the_cpus_losses(arrays, tmp_path, cut, options):
    source = tmp_path / "in"
    if cut == "typed":
        shop_graph(source, 60, 20)
    elif cut == "graphs":
        write_arrays(source, many_graphs(30))
    elif cut == "words":
        write_arrays(source, with_words(200))
    else:
        source = arrays
    dataset = partition(source, tmp_path / "set", 2, *(cut.split() if source == arrays else []))
    job = ["--hidden", 8, "--batch-size", 16, "--steps", 4, "--sync", "lockstep", "--no-eval"]
    job += options.split() + (
        [] if "ladies" in options or "--fanout" in options else ["--fanout", "3,2"]
    )
    for device in ("cpu", "cuda"):
        mqgnn("train", dataset, "-o", tmp_path / device, *job, "--device", device, ranks=2)
    np.testing.assert_allclose(
        *(metrics(tmp_path / run, "loss") for run in ("cpu", "cuda")), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("ranks", "options", "sampled_on"),
    [
        (None, ["--p", 0.5, "--q", 2, "--walk-length", 5, "--slot-device-memory", "1K"], "device"),
        slow(
            2,
            [
                "--method",
                "metapath",
                "--model",
                "transformer",
                "--fanout",
                2,
                "--table-device-memory",
                "4K",
                "--table-memory",
                "2K",
            ],
            "device",
        ),
        (3, ["--method", "lightgcn", "--negatives", 7, "--sample-on", "host"], "host"),
    ],
    ids=["whole", "three-tiers", "through-mpi"],
)
def test_embed_learns_what_the_cpu_does(tmp_path, ranks, options, sampled_on):
    held = ["--link-split", "0.8,0.1,0.1", "--link-type", "u2click2i"]
    dataset = partition(write_shop(tmp_path / "in"), tmp_path / "dataset", 3, *held)
    job = ["--dim", 6, "--batch-size", 48, "--steps", 5, *options]
    expected = embed(dataset, tmp_path / "cpu", *job, "--device", "cpu")
    summary = embed(dataset, tmp_path / "gpu", *job, "--device", "cuda", ranks=ranks)
    assert (summary["device"], summary["sampled_on"]) == ("cuda", sampled_on)
    assert summary["test"] == pytest.approx(expected["test"])
    assert_same_embedding(tmp_path / "gpu", tmp_path / "cpu")


def test_train_keeps_its_embeddings_in_the_table_on_gpus(tmp_path):
    shop_graph(tmp_path / "in", 90, 100)
    dataset = partition("--schema=" + str(tmp_path / "in/schema.toml"), tmp_path / "dataset", 2)
    job = ["train", dataset, *JOB, "--steps", 5, "--model", "rgcn", "--embeddings", "table", "-o"]
    mqgnn(*job, tmp_path / "cpu", "--device", "cpu")
    mqgnn(*job, tmp_path / "gpu", "--device", "cuda", "--table-device-memory", "8K", ranks=2)
    assert metrics(tmp_path / "gpu", "loss") == pytest.approx(
        metrics(tmp_path / "cpu", "loss"), abs=1e-5
    )
