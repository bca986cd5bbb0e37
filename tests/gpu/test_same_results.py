"""Jobs give on GPUs what they give on the CPU: on emulated ones, and on this machine's own."""

import json

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition, predict
from support.gpus import JOB, use_gpus
from support.graphs import community_graph, write_arrays
from support.service import Service, probabilities_of
from support.shops import assert_same_embedding, embed, write_shop
from support.tasks import many_graphs, shop_graph, with_words
from support.tiers import slow

LATER = "GPU, from the second layer on"


@pytest.fixture(autouse=True, params=["emulated", "real"])
def gpus(request, monkeypatch):
    with use_gpus(request.param, monkeypatch) as count:
        yield count


@pytest.mark.parametrize("strategy", ["split", "full"])
@pytest.mark.parametrize("kind", ["plain", slow("binary"), "types", slow("links")])
def test_split_and_full_give_on_gpus_what_they_give_on_the_cpu(
    gpus, arrays, tmp_path, strategy, kind
):
    if kind == "types":
        shop_graph(arrays := tmp_path / "in", 60, 20)
    cut = ["--link-split", "0.9,0.05,0.05"] if kind == "links" else []
    job = ["train", partition(arrays, tmp_path / "set", 4, *cut), "--strategy", strategy]
    job += ["--hidden", 8, "--steps", 4, "--sync", "lockstep"]
    job += {"binary": ["--binary"], "links": ["--task", "link"]}.get(kind, [])
    for device in ("cpu", "cuda"):
        summary = mqgnn_json(*job, "-o", tmp_path / device, "--device", device, ranks=2)
    assert summary["collectives"] == ("nccl" if gpus > 1 else "mpi")
    for key in ("loss", "valid_loss"):
        found, expected = (metrics(tmp_path / device, key) for device in ("cuda", "cpu"))
        np.testing.assert_allclose(found, expected, rtol=1e-2 if kind == "binary" else 1e-4)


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


def dataset_of(kind, folder):
    """`kind` names a graph, or has the options that partition the ordinary one."""
    source = folder / "in"
    if kind == "typed":
        shop_graph(source, 60, 20)
    elif kind == "graphs":
        write_arrays(source, many_graphs(30))
    elif kind == "weighted":
        graph = community_graph(150)
        weights = np.random.default_rng(0).integers(0, 4, graph["edge_index"].size // 2) / 3
        write_arrays(source, graph | {"edge_weight": weights.astype(np.float32)})
    elif kind == "words":
        write_arrays(source, with_words(200))
    else:
        write_arrays(source, community_graph(150))
        return partition(source, folder / "set", 2, *kind.split())
    return partition(source, folder / "set", 2)


LINKS = "--link-split 0.8,0.1,0.1"
# So wide that the CPU weighs the sources before it multiplies.
WIDE = "--heads 8 --hidden 128 --fanout 3,3,3"


@pytest.mark.parametrize(
    ("kind", "options", "sampled_on", "inferred_on"),
    [
        ("typed", "--model rgcn --class-weights balanced", "GPU", "GPU"),
        slow("typed", "--model gat --residual", "GPU", "GPU"),
        ("typed", "--model transformer --sampler labor --device-cache 300", "GPU", "GPU"),
        slow("typed", "--model rgcn --sample-on host", "CPU", "GPU"),
        ("weighted", "--by-weight", "GPU", "GPU"),
        ("--float16", "--model gat", "GPU", "GPU"),
        ("--float16", "--device-cache 900", "GPU", "GPU"),
        ("--float16", "--device-cache 900 --sampler gns --sample-on host", "CPU", "GPU"),
        (LINKS, "--task link --decoder mlp", "GPU", "GPU"),
        (LINKS, "--task link --model gcn --metric recall@5", "GPU", "GPU"),
        ("--binary", "--binary --device-cache 500", "GPU", "GPU"),
        slow("", "--binary", "GPU", LATER),
        ("graphs", "--task graph", "GPU", "GPU"),
        ("words", "--model gat --heads 2", "GPU", "GPU"),
        slow("words", "--strategy split", None, "GPU"),
        slow("words", "--strategy full --model gcn", None, None),
        slow("words", "--model sage-max", "GPU", "GPU"),
        ("", f"--model gat {WIDE} --residual --layer-norm", "GPU", "GPU"),
        slow("", f"--model transformer {WIDE}", "GPU", "GPU"),
        ("", "--model gatv2 --fanout 4", "GPU", "GPU"),
        ("", "--model gin --residual --layer-norm --eval-fanout 2,2", "GPU", "GPU"),
        ("", "--sampler ladies --debias --layer-size 30", "CPU", "GPU"),
    ],
)
def test_other_inputs_tasks_and_samplers_give_the_cpus_losses_and_scores(
    tmp_path, kind, options, sampled_on, inferred_on
):
    job = ["train", dataset_of(kind, tmp_path), "--hidden", 8, "--batch-size", 16, "--steps", 4]
    job += ["--sync", "lockstep", "--json", *options.split()]
    job += [] if "ladies" in options or " --fanout" in options else ["--fanout", "3,2"]
    cpu, cuda = (
        mqgnn(*job, "-o", tmp_path / device, "--device", device, ranks=2)
        for device in ("cpu", "cuda")
    )
    assert sampled_on is None or f"sampling on the {sampled_on}\n" in cuda.stderr
    assert inferred_on is None or cuda.stderr.count(f"inferring on the {inferred_on}\n") == 2
    for key in ("loss", "valid" if "recall" in options else "valid_loss"):
        found, expected = (metrics(tmp_path / device, key) for device in ("cuda", "cpu"))
        assert expected
        np.testing.assert_allclose(found, expected, rtol=1e-2 if "binary" in options else 1e-4)
    assert json.loads(cuda.stdout)["test"] == pytest.approx(
        json.loads(cpu.stdout)["test"], abs=0.04 if "binary" in options else 1e-6
    )


@pytest.mark.parametrize(
    ("kind", "model", "options", "ranks", "inferred_on"),
    [
        ("", "sage", "", None, "GPU"),
        ("", "gat", "--device-memory 2M", 3, "GPU"),  # In many stretches.
        ("", "gcn", "--device-memory 20K", None, "CPU, since the GPU has no room for it"),
        ("", "sage-max", "--embeddings --eval-fanout 3,3,3", 2, "GPU"),
        ("typed", "rgcn", "", 2, "GPU"),
    ],
)
def test_predict_gives_the_cpus_outputs(tmp_path, kind, model, options, ranks, inferred_on):
    dataset = dataset_of(kind, tmp_path)
    job = ["--model", model, "--hidden", 32, "--fanout", "3,3,3", "--steps", 5, "--device", "cpu"]
    mqgnn("train", dataset, "-o", tmp_path / "run", *job)
    job = ["predict", tmp_path / "run", dataset, *options.split()]
    job += [] if "--embeddings" in options else ["--probabilities"]
    mqgnn(*job, "-o", tmp_path / "cpu.csv", "--device", "cpu")
    done = mqgnn(*job, "-o", tmp_path / "cuda.csv", "--device", "cuda", ranks=ranks)
    assert f"inferring on the {inferred_on}\n" in done.stderr
    found, expected = (
        np.genfromtxt(tmp_path / f"{device}.csv", delimiter=",", skip_header=1)
        for device in ("cuda", "cpu")
    )
    assert np.nanstd(expected[:, -1]) > 1e-4
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "model", "options"),
    [
        ("", "sage", ""),
        ("", "gat", "--memory 1M"),  # All nodes are then too many for the pipeline.
        ("--float16", "gcn", ""),
        ("words", "sage", ""),
        ("typed", "rgcn", ""),
    ],
)
def test_the_service_gives_the_cpus_answers(processes, tmp_path, kind, model, options):
    dataset = dataset_of(kind, tmp_path)
    job = ["--model", model, "--hidden", 128, "--steps", 5, "--device", "cpu"]
    mqgnn("train", dataset, "-o", run := tmp_path / "run", *job)
    ids = [row["id"] for row in predict(run, dataset, "--device", "cpu")]
    cpu = Service(processes, run, dataset, "--device", "cpu")
    gpu = Service(processes, run, dataset, *options.split())
    for some in (ids, ids[:1]):
        answers = (each.ask("predict", ids=some, probabilities=True) for each in (gpu, cpu))
        np.testing.assert_allclose(*map(probabilities_of, answers), atol=1e-5)
        vectors = (
            [row["embedding"] for row in each.ask("embeddings", ids=some)] for each in (gpu, cpu)
        )
        np.testing.assert_allclose(*vectors, atol=1e-4)
    assert "computing on the GPU" in gpu.process.messages()
    assert ("inferring on the GPU" in gpu.process.messages()) == bool(options)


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


@pytest.mark.parametrize("learner", ["train", "embed"])
def test_recommendations_are_the_cpus(tmp_path, learner):
    dataset = dataset_of(LINKS, tmp_path)
    job = ["--task", "link", "--hidden", 8] if learner == "train" else ["--dim", 8]
    mqgnn(learner, dataset, "-o", run := tmp_path / "run", "--steps", 5, *job, "--device", "cpu")
    job = ["predict", run, dataset, "--top-k", 4, "--device"]
    mqgnn(*job, "cpu", "-o", tmp_path / "cpu.csv")
    mqgnn(*job, "cuda", "-o", tmp_path / "cuda.csv", "--device-memory", "16K", ranks=2)  # In tiles.
    found, expected = (
        np.genfromtxt(tmp_path / f"{device}.csv", delimiter=",", skip_header=1)
        for device in ("cuda", "cpu")
    )
    assert len(found) == 4 * 150
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_train_keeps_its_embeddings_in_the_table_on_gpus(tmp_path):
    shop_graph(tmp_path / "in", 90, 100)
    dataset = partition("--schema=" + str(tmp_path / "in/schema.toml"), tmp_path / "dataset", 2)
    job = ["train", dataset, *JOB, "--steps", 5, "--model", "rgcn", "--embeddings", "table", "-o"]
    mqgnn(*job, tmp_path / "cpu", "--device", "cpu")
    mqgnn(*job, tmp_path / "gpu", "--device", "cuda", "--table-device-memory", "8K", ranks=2)
    assert metrics(tmp_path / "gpu", "loss") == pytest.approx(
        metrics(tmp_path / "cpu", "loss"), abs=1e-5
    )
