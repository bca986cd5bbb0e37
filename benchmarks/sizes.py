"""What grows with the number of relations, of learned embeddings, and of sparse features."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.workbench import Words, Workbench, figures_of, launch, median, run

DEGREE = 10


def random_graph(folder: Path, nodes: int, relations: int, features: int) -> Words:
    """Writes one in which each node has ten sources, and returns the command that reads it."""
    rng = np.random.default_rng(0)
    edges = np.stack(
        [rng.integers(nodes, size=DEGREE * nodes), np.arange(DEGREE * nodes) // DEGREE]
    )
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "labels.npy", rng.integers(8, size=nodes))
    schema = '[nodes.n]\nlabels = "labels.npy"\n'
    if features:
        np.save(folder / "x.npy", rng.standard_normal((nodes, features), np.float32))
        schema += 'features = "x.npy"\n'
    types = rng.integers(relations, size=edges.shape[1])
    for each in range(relations):
        np.save(folder / f"r{each}.npy", edges[:, types == each])
        schema += (
            f'[edges.r{each}]\nfile = "r{each}.npy"\nsource = "n"\ntarget = "n"\ndirected = true\n'
        )
    (folder / "schema.toml").write_text(schema)
    return ["mqgnn", "partition", folder, "--parts", 2, "--method", "hash", "--overwrite"]


def random_dataset(bench: Workbench, nodes: int, relations: int, features: int) -> Path:
    name = f"random-{nodes}-{relations}-{features}"
    files = bench.work / f"{name}-files"
    return bench.made(
        name, lambda out: [*random_graph(files, nodes, relations, features), "-o", out]
    )


def relations(bench: Workbench) -> None:
    """The default fan-out takes all of a node's edges, so both graphs give the same batches.

    What the weights themselves cost is measured by the same job with a tiny batch. One seed's edges
    reach under half of the relations, and those of 32 seeds nearly all.
    """
    graphs = {count: random_dataset(bench, 200_000, count, 128) for count in (2, 200)}
    for model in ("sage", "rgcn", "gat"):
        job = ["--model", model, "--steps", 23, "--no-eval", "--batch-size"]
        jobs = {
            f"{model}, {count} relations, batch {size}": bench.train(graph, *job, size)
            for count, graph in graphs.items()
            for size in (1024, 1, 32)
        }
        runs = bench.alternate(jobs).values()
        for key in ("step_seconds", "peak_rss_mib"):
            few, few_1, few_32, many, many_1, many_32 = (median(each, key) for each in runs)
            bench.show(f"{model}: {key}, 200 over 2", many / few)
            bench.show("  without what one seed takes more", (many - many_1 + few_1) / few)
            bench.at_most("  without what 32 seeds take more", (many - many_32 + few_32) / few, 2)


def featureless(bench: Workbench) -> None:
    """With a validation, a model, a checkpoint and the final scores. A server has the graph."""
    tiny = figures_of(*bench.train(random_dataset(bench, 100, 1, 0), "--steps", 1))["peak_rss_mib"]
    bench.show("MiB of the libraries, on a hundred nodes", tiny)
    for nodes in (300_000, 3_000_000):
        job = ["--memory", "1G", "--steps", 30, "--map", "none"]
        dataset = random_dataset(bench, nodes, 1, 0)
        figures = figures_of(*bench.train(dataset, *job, start=launch(1, 1)))
        bench.show(f"{nodes:,} nodes: seconds", figures["wall_seconds"])
        bench.at_most(f"{nodes:,} nodes: peak MiB", figures["peak_rss_mib"], 1024 + tiny)
    shutil.rmtree(bench.work / "run")


def against_dense(bench: Workbench, files: Path, *options: object) -> None:
    """A named column is stored as it is given, so that makes the dense twin."""
    sparse, matrix = bench.dataset(files, 4, *options), bench.work / "matrix.npy"
    save = "import sys, mqgnn, numpy; numpy.save(sys.argv[2], mqgnn.Graph(sys.argv[1]).read('x'))"
    run(sys.executable, "-c", save, sparse, matrix)
    twin = ["mqgnn", "partition", sparse, "--parts", 4, "--columns", f"features={matrix}", "-o"]
    datasets = {
        "sparse": sparse,
        "dense": bench.made(f"dense-{files.name}", lambda out: [*twin, out]),
    }
    matrix.unlink()
    jobs = {name: bench.train(path, "--steps", 43, "--no-eval") for name, path in datasets.items()}
    steps = [median(runs, "step_seconds") for runs in bench.alternate(jobs).values()]
    bench.at_least("times as fast as dense", steps[1] / steps[0], 1)
    small, large = map(feature_bytes, datasets.values())
    bench.at_most(f"share of the dense features' {large / 1e6:.1f} MB", small / large, 0.1)
    dense_losses = np.array(bench.losses()[:10])
    run(*jobs["sparse"])
    gap = np.abs(bench.losses()[:10] / dense_losses - 1).max()
    bench.at_most("relative difference in the first ten losses", gap, 1e-4)


def feature_bytes(dataset: Path) -> int:
    return sum(file.stat().st_size for file in dataset.glob("part-*/*features*"))


def sparse_features(bench: Workbench) -> None:
    for name, options in {"cora": [], "facebook": ["--label-column", "page_type"]}.items():
        if files := bench.real_graph(name):
            print(f"-- {name}")
            against_dense(bench, files, *options)
    print("-- 100,000 words")
    many_words(bench)


def many_words(bench: Workbench) -> None:
    """Documents of about 60 words among 100,000, whose class favours some of them."""
    nodes, words = 50_000, 100_000

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        folder.mkdir(exist_ok=True)
        labels = rng.integers(8, size=nodes)
        lists = {}
        for node, label in enumerate(labels):
            common = (words * rng.random(rng.geometric(1 / 55)) ** 4).astype(int)
            favoured = 1000 * label + rng.integers(3000, size=5)
            lists[node] = [*common.tolist(), *favoured.tolist(), words - 1]
        (folder / "words.json").write_text(json.dumps(lists))
        np.save(folder / "labels.npy", labels)
        np.save(folder / "edges.npy", rng.integers(nodes, size=(2, DEGREE * nodes // 2)))

    files, dataset = bench.made("words-files", write), bench.work / "words"
    inputs = ["--features", files / "words.json", "--labels", files / "labels.npy"]
    cut = ["mqgnn", "partition", files / "edges.npy", *inputs, "--overwrite", "--json"]
    bench.show("seconds to partition", figures_of(*cut, "-o", dataset)["wall_seconds"])
    bench.at_most(
        "share of the dense features' bytes", feature_bytes(dataset) / (4 * nodes * words), 0.1
    )
    job = figures_of(*bench.train(dataset, "--epochs", 2))
    bench.show("seconds per step", job["step_seconds"], f"peak {job['peak_rss_mib']} MiB")
    bench.at_least("test accuracy", job["test"], 2 * job["baseline"]["test"])
