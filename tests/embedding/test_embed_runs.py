"""Runs of `embed` that are stopped, resumed, long, or started from another."""

import os
import platform
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from support.commands import (
    PATIENCE,
    error_in,
    kill_when,
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    rank_process,
    refusal,
    steps_in,
    wait_for_steps,
)
from support.shops import FIRST_ID, assert_same_embedding, embed, table_of, vectors_of, write_shop

ENDLESS = ["--dim", 8, "--batch-size", 32, "--walk-length", 4, "--epochs", 1_000_000, "--no-eval"]


def inside_write_back(pid):
    """Whether a stopped process's thread is in pwrite, by which only the disk tier writes."""
    number = {"x86_64": "18 ", "aarch64": "68 "}[platform.machine()]
    return any(
        call.read_text().startswith(number) for call in Path(f"/proc/{pid}/task").glob("*/syscall")
    )


@pytest.mark.faults
def test_a_kill_in_a_write_back_loses_nothing_that_was_checkpointed(datasets, processes, tmp_path):
    run = tmp_path / "run"
    job = ["--dim", 512, "--batch-size", 16, "--walk-length", 2, "--table-memory", "256K"]
    killed = processes.start(
        "embed", datasets[3], "-o", run, *job, "--epochs", 9999, "--checkpoint-every", 150
    )
    wait_for_steps(run, 310)
    kill_when(killed, lambda: inside_write_back(killed.pid), 0.0003)
    last = max(int(file.stem[5:]) for file in (run / "checkpoints").glob("step-*"))
    assert last >= 300
    job += ["--steps", last + 40]
    assert (
        f"resuming after step {last}"
        in mqgnn("embed", datasets[3], "-o", run, *job, "--resume").stderr
    )
    embed(datasets[3], tmp_path / "whole", *job, "--table-memory", "1G")
    assert metrics(run, "loss") == metrics(tmp_path / "whole", "loss")
    assert np.array_equal(table_of(run), table_of(tmp_path / "whole"))


@pytest.mark.faults
def test_sigterm_leaves_a_checkpoint_that_other_ranks_resume(shops, processes, tmp_path):
    run = tmp_path / "run"
    job = [*ENDLESS, "--model", "sage", "--fanout", 2, "--lr", 0.01]
    stopped = processes.start("embed", shops[4], "-o", run, *job)
    wait_for_steps(run)
    stopped.terminate()
    assert stopped.wait(PATIENCE) == -signal.SIGTERM
    job += ["--steps", steps_in(run) + 5]
    log = mqgnn("embed", shops[4], "-o", run, *job, "--resume", ranks=2).stderr
    assert f"resuming after step {job[-1] - 5}" in log
    embed(shops[4], tmp_path / "whole", *job)
    assert_same_embedding(run, tmp_path / "whole")


@pytest.mark.faults
def test_a_frozen_rank_ends_the_job_with_its_name(shops, processes, tmp_path):
    job = processes.start("embed", shops[4], "-o", tmp_path, *ENDLESS, "--timeout", 2, ranks=2)
    wait_for_steps(tmp_path)
    os.kill(rank_process(job, 1), signal.SIGSTOP)
    assert job.wait(PATIENCE) != 0
    assert "rank 1 on " in error_in(job.messages())


def test_a_loss_that_is_not_finite_names_its_step(shops, tmp_path):
    job = ["embed", shops[4], "-o", tmp_path, *ENDLESS, "--lr", 1e30]
    assert "not finite at step 2; lower --lr" in refusal(*job, ranks=2, status=1)


def test_resuming_skips_a_damaged_checkpoint_and_refuses_other_walks(shops, tmp_path):
    job = ["embed", shops[1], "-o", tmp_path, *ENDLESS, "--steps", 9, "--checkpoint-every", 4]
    mqgnn(*job)
    losses, table = metrics(tmp_path, "loss"), table_of(tmp_path)
    newest = tmp_path / "checkpoints/step-000000009.safetensors"
    content = bytearray(newest.read_bytes())
    content[-100] ^= 1
    newest.write_bytes(content)
    assert "with --walks 10, which" in refusal(*job, "--resume", "--walks", 3)
    assert "does not match its checksum; going back to step 8" in mqgnn(*job, "--resume").stderr
    assert metrics(tmp_path, "loss") == losses
    assert np.array_equal(table_of(tmp_path), table)


def test_a_model_that_is_newer_than_the_checkpoints_is_resumed(shops, tmp_path):
    job = ["embed", shops[1], "-o", tmp_path, *ENDLESS, "--checkpoint-every", 4]
    mqgnn(*job, "--steps", 6)
    (tmp_path / "checkpoints/step-000000006.safetensors").unlink()
    assert mqgnn_json(*job, "--steps", 4, "--resume")["best_step"] == 6


@pytest.mark.faults
@pytest.mark.slow
def test_a_kill_in_a_validation_loses_no_training(processes, tmp_path):
    mqgnn("generate", "--nodes", 20_000, "--features", 1, "-o", tmp_path / "in")
    graph = partition(tmp_path / "in", tmp_path / "dataset", 1, "--link-split", "0.9,0.09,0.01")
    run, job = tmp_path / "run", ["--dim", 8, "--walks", 1, "--walk-length", 2]
    killed = processes.start("embed", graph, "-o", run, *job, "--epochs", 9999)
    kill_when(killed, lambda: any(run.glob("checkpoints/step-*")))
    assert metrics(run, "valid") == []
    job += ["--steps", steps_in(run)]
    assert f"after step {job[-1]}" in mqgnn("embed", graph, "-o", run, *job, "--resume").stderr
    embed(graph, tmp_path / "whole", *job)
    assert metrics(run, "valid") == metrics(tmp_path / "whole", "valid")
    assert_same_embedding(run, tmp_path / "whole")


@pytest.mark.slow
def test_a_large_graph_is_scored_on_a_sample(tmp_path):
    mqgnn("generate", "--nodes", 120_000, "--features", 1, "-o", tmp_path / "in")
    dataset = partition(tmp_path / "in", tmp_path / "dataset", 1, "--link-split", "0.8,0,0.2")
    done = mqgnn("embed", dataset, "-o", tmp_path / "run", "--dim", 2, "--steps", 1)
    assert "the test links are scored for a fixed sample of 83,333 among 120,000" in done.stderr


def test_each_command_names_a_run_of_the_other(datasets, tmp_path):
    for one, other in (("embed", "train"), ("train", "embed")):
        mqgnn(one, datasets[1], "-o", tmp_path / one, "--steps", 2)
        message = refusal(other, datasets[1], "-o", tmp_path / one, "--resume")
        assert f"is from `mqgnn {one}`, and not from `mqgnn {other}`" in message


def test_a_warm_start_in_place_can_be_tried_again_after_a_failure(shops, tmp_path):
    job = ["embed", shops[1], "-o", tmp_path, *ENDLESS, "--steps", 3]
    mqgnn(*job)
    job += ["--init-from", tmp_path, "--overwrite"]
    mqgnn(*job, "--lr", 1e30, status=1)
    assert "and 0 start afresh" in mqgnn(*job).stderr


def test_the_best_model_by_validation_is_kept_and_tested(shops, tmp_path):
    job = ["--method", "metapath", "--dim", 32, "--lr", 0.5, "--slots", "none", "--pass-keys", 300]
    summary = embed(shops[4], tmp_path / "long", *job, "--epochs", 50, "--patience", 2)
    scores = metrics(tmp_path / "long", "valid")
    assert summary["stopped_early"]
    assert summary["valid"] == max(scores) == scores[-3]
    short = embed(shops[4], tmp_path / "short", *job, "--steps", summary["best_step"])
    assert short["test"] == summary["test"]
    assert np.array_equal(table_of(tmp_path / "long"), table_of(tmp_path / "short"))


def test_a_warm_start_keeps_known_ids_and_learns_new_ones(tmp_path):
    old = partition(write_shop(tmp_path / "old-files", users=60, items=45), tmp_path / "old", 1)
    files = write_shop(tmp_path / "new-files")
    nodes = files / "node_types/part-00000"
    lines = nodes.read_text().splitlines()[::-1]
    nodes.write_text("\n".join([*lines, f"u\t{FIRST_ID - 1}\t11:7"]))
    new = partition(files, tmp_path / "new", 3)
    job = ["--method", "metapath", "--dim", 8]
    embed(old, tmp_path / "yesterday", *job, "--epochs", 5)
    before = vectors_of(tmp_path / "yesterday", old)

    words = ["embed", new, "-o", tmp_path / "kept", *job, "--init-from", tmp_path / "yesterday"]
    log = mqgnn(*words, "--lr", 0, "--steps", 1, "--table-memory", "2K", ranks=2).stderr
    assert "took 118 rows" in log  # 105 nodes and 13 slot values.
    assert "107 start afresh" in log
    after = vectors_of(tmp_path / "kept", new)
    np.testing.assert_allclose(np.r_[after[119:59:-1], after[210:165:-1]], before, atol=1e-6)

    embed(new, tmp_path / "warm", *job, "--init-from", tmp_path / "yesterday")
    embed(new, tmp_path / "cold", *job)
    assert metrics(tmp_path / "warm", "loss")[0] < 0.97 * metrics(tmp_path / "cold", "loss")[0]
    assert "with --dim 8" in refusal(*words, "--dim", 4, "--overwrite")


@pytest.mark.slow
def test_memory_stays_level_over_a_hundred_passes_of_seven_node_types(folder, processes, tmp_path):
    rng = np.random.default_rng(0)
    kinds = "abcdefg"
    files = {"in/nodes": "".join(f"{k}\t{n}\t1:{n % 9}\n" for k in kinds for n in range(3000))}
    for source, target in zip(kinds, kinds[1:] + kinds[0], strict=True):
        files[f"in/{source}2{target}"] = "".join(
            f"{s}\t{t}\n" for s, t in rng.integers(3000, size=(9000, 2))
        )
    folder.write(files).cut("in")
    job = [
        "--method",
        "metapath",
        "--model",
        "lightgcn",
        "--fanout",
        2,
        "--batch-size",
        64,
        "--epochs",
        9999,
    ]
    tiers = ["--table-memory", "5M", "--pass-steps", 4, "--checkpoint-seconds", 0]
    running = processes.start("embed", folder.dataset, "-o", tmp_path / "run", *job, *tiers)

    def resident_after(passes):
        wait_for_steps(tmp_path / "run", 4 * passes)
        status = Path(f"/proc/{running.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) << 10

    early = resident_after(100)
    assert resident_after(steps_in(tmp_path / "run") // 4 + 600) < early + (8 << 20)


def test_a_stored_model_gives_its_stored_vectors_and_resumes(tmp_path):
    stored = Path(__file__).parents[1] / "formats/embedding-1"
    run = shutil.copytree(stored / "run", tmp_path / "run")
    np.testing.assert_allclose(
        vectors_of(run, stored / "dataset"), np.loadtxt(stored / "vectors.txt"), atol=1e-5
    )
    expected = metrics(run, "loss")
    (run / "model.safetensors").unlink()
    job = ["embed", stored / "dataset", "-o", run, "--config", run / "config.toml", "--resume"]
    assert "resuming after step 3" in mqgnn(*job).stderr
    assert metrics(run, "loss") == pytest.approx(expected, rel=1e-4)
