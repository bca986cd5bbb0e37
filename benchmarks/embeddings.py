"""`embed`: its scores, its time to reach them, and its table's tiers, passes and relays."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.node_labels import micro_f1, read_labels
from benchmarks.strategies import on_ranks
from benchmarks.workbench import ROOT, Figures, Words, Workbench, figures_of, median, run

SCORE = 40
DEEPWALK = ["--dim", 128, "--walk-length", 40, "--window", 2, "--similarity", "cosine"]
# Each peer's walk length, window, negatives and learning rate: the fastest that were tried.
PEER_SETTINGS = {"pyg": [40, 2, 1, 0.003], "gensim": [40, 2, 5, 0.05]}
PEER_PATIENCE = 120
LIGHTGCN = ["--method", "lightgcn"]


def embed(bench: Workbench, graph: Path, *options: object, start: Words = ("mqgnn",)) -> Words:
    return [*start, "embed", graph, "-o", bench.work / "embed", "--overwrite", "--json", *options]


def power_law_graph(bench: Workbench, nodes: int) -> Path:
    generate = ["mqgnn", "generate", "--nodes", nodes, "--features", 1, "--overwrite", "-o"]
    return bench.dataset(bench.made(f"walked-{nodes}", lambda out: [*generate, out]), 1)


def deepwalk(bench: Workbench) -> None:
    if (files := bench.real_graph("blogcatalog")) is None:
        return
    dataset, vectors = bench.dataset(files, 2), bench.work / "vectors.npy"
    labels = read_labels(files / "nodes.csv")[1]

    def scored(walks: int, start: Words) -> Figures:
        figures = figures_of(*embed(bench, dataset, *DEEPWALK, "--walks", walks, start=start))
        run(
            "mqgnn",
            "predict",
            bench.work / "embed",
            dataset,
            "-o",
            vectors,
            "--embeddings",
            "--overwrite",
        )
        return figures | {"score": micro_f1(np.load(vectors), labels)}

    for walks in (5, 10, 15, 20, 30, 40, 60, 80):
        if (first := scored(walks, ["mqgnn"]))["score"] >= SCORE:
            break
    ours = median(
        [first, *(scored(walks, ["mqgnn"]) for _ in range(bench.rounds - 1))], "wall_seconds"
    )
    bench.at_least(f"micro-F1 after {walks} walks from each node", first["score"], SCORE)
    bench.show("seconds of the whole command", ours)
    two = scored(walks, on_ranks(2))
    bench.at_least("micro-F1 on 2 ranks", two["score"], SCORE)
    bench.show("seconds on 2 ranks", two["wall_seconds"])
    python = bench.environment("pyg") / "bin/python"
    for peer, target in (("pyg", 5), ("gensim", 1)):
        runner = [
            python,
            ROOT / "benchmarks/peers/deepwalk_peers.py",
            peer,
            files,
            SCORE,
            PEER_PATIENCE,
        ]
        theirs = figures_of(*runner, *PEER_SETTINGS[peer])
        bench.show(
            f"{peer}: seconds of training",
            theirs["seconds"],
            f"for a micro-F1 of {theirs['score']:.1f}",
        )
        bench.at_least(f"{peer}'s time over ours", theirs["seconds"] / ours, target)


def lightgcn(bench: Workbench) -> None:
    if (files := bench.real_graph("gowalla")) is None:
        return
    edges = [
        "--edges",
        files / "gowalla.train.inter.gz",
        "--test-edges",
        files / "gowalla.test.inter.gz",
    ]
    partition = ["mqgnn", "partition", *edges, "--parts", 2, "--overwrite", "-o"]
    dataset = bench.made("gowalla-tested", lambda out: [*partition, out])
    figures = figures_of(*embed(bench, dataset, *LIGHTGCN, start=on_ranks(2)))
    bench.at_least("Recall@20 on 2 ranks, in percent", 100 * figures["test_recall"], 15.5)
    bench.show("NDCG@20", 100 * figures["test_ndcg"])
    bench.at_most("seconds, with the scoring", figures["wall_seconds"], 1800)


def tiers(bench: Workbench) -> None:
    """The table's file stays in the system's cache, so this is the cost of the tier's own work. A
    disk that must be read is slower, and so is a cache without huge pages."""
    dataset, job = power_law_graph(bench, 4_000_000), ["--walks", 1, "--steps", 8000]
    # The same walks with rows of 8 bytes, to tell the libraries and the graph from the table.
    bare = figures_of(*embed(bench, dataset, *job, "--dim", 1))
    others = bare["peak_rss_mib"] - bare["table_bytes"] / 2**20
    budget = bare["table_rows"] * 4 * (64 + 1) // 10
    runs = bench.alternate(
        {
            "in memory": embed(bench, dataset, *job),
            "a tenth": embed(bench, dataset, *job, "--table-memory", budget),
        }
    )
    bench.show("MiB of the budget", budget / 2**20)
    bench.show("MiB resident without a table", others)
    bench.show("MiB more with all of it", median(runs["in memory"], "peak_rss_mib") - others)
    bench.at_most(
        "MiB more with a tenth",
        max(each["peak_rss_mib"] for each in runs["a tenth"]) - others,
        budget / 2**20,
    )
    bench.show(
        "rows read from the file, over those of the table",
        runs["a tenth"][0]["disk_rows"] / bare["table_rows"],
    )
    rates = {name: median(figures, "pairs_per_second") for name, figures in runs.items()}
    bench.show("million pairs a second in memory", rates["in memory"] / 1e6)
    bench.at_least("the rate with a tenth, over that", rates["a tenth"] / rates["in memory"], 0.5)


def stores(bench: Workbench) -> None:
    """One thread reads a thirtieth of a million rows and writes them back, with nothing synced."""
    build, peers = Path(os.environ["MQGNN_BUILD"]), bench.environment("pyg")
    bench.work.mkdir(parents=True, exist_ok=True)
    program = bench.work / "disk_stores"
    ours = [
        ROOT / "tests/bench/disk_stores.cc",
        ROOT / "trainer/parallel/table/disk_rows.cc",
        build / "common/libmqgnn_base.a",
        *(f"-l{name}" for name in ("icuuc", "spdlog", "fmt", "xxhash", "z")),
    ]
    theirs = [
        "-DMQGNN_KEPT_STORES",
        f"-I{peers}/include",
        f"-L{peers}/lib",
        f"-Wl,-rpath,{peers}/lib",
        "-llmdb",
        "-lrocksdb",
    ]
    run(
        os.environ["CXX"],
        "-std=c++20",
        "-O2",
        "-fopenmp",
        f"-I{ROOT}",
        *ours,
        *theirs,
        "-o",
        program,
    )
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        rates = figures_of(program, folder)
    del rates["rows"], rates["wall_seconds"]
    for name, rate in rates.items():
        bench.show(f"{name}: million rows read and written a second", rate / 1e6)
    bench.at_least("ours over the best other", rates.pop("ours") / max(rates.values()), 1)


def smoothing(bench: Workbench) -> None:
    """Starts are shuffled, so any fixed length is as even. Smoothing finds the longest that
    fits."""
    maker = Path(__file__).with_name("skewed_graph.py")
    dataset = bench.dataset(bench.made("skewed", lambda out: [sys.executable, maker, out]), 1)
    job, limit = ["--dim", 8, "--walks", 1, "--batch-size", 32], 40_000

    def passes(name: str, *options: object) -> Figures:
        figures = figures_of(*embed(bench, dataset, *job, *options))
        keys = figures["pass_keys"]
        bench.show(
            f"{name}: passes",
            figures["passes"],
            f"of {keys['mean']:.0f} keys on average, and at most {keys['largest']}",
        )
        return figures | {"largest": keys["largest"], "spread": keys["largest"] / keys["mean"]}

    smooth = passes("smoothing", "--pass-keys", limit)
    bench.at_least("smoothing: passes", smooth["passes"], 20)
    bench.at_most("smoothing: the largest pass", smooth["largest"], limit)
    bench.at_most("smoothing: the largest over the mean", smooth["spread"], 1.1)
    # Without measuring, a length is safe only if every place in its walks may be a new key.
    for name, steps in (
        ("safe", limit // (32 * 24)),
        ("best", smooth["steps"] // smooth["passes"]),
    ):
        fixed = passes(f"the {name} fixed length", "--pass-keys", 10 * limit, "--pass-steps", steps)
        bench.show(f"the {name} fixed length: the largest over the mean", fixed["spread"])


def cube_mesh_speed(one: int, other: int) -> float:
    """Two hosts like a DGX-1: NVLink within each group of four and to one GPU of the other."""
    if one // 8 != other // 8:
        return 3
    return 25 if one // 4 == other // 4 or one % 4 == other % 4 else 8


def relay(bench: Workbench) -> None:
    """Sixteen ranks exchange real rows, as two hosts of eight GPUs would. Only bytes count."""
    dataset, links = power_law_graph(bench, 1_000_000), bench.work / "two-hosts.txt"
    rows = (
        [f"host{one // 8}", *(cube_mesh_speed(one, other) for other in range(16))]
        for one in range(16)
    )
    links.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    job = ["--links", links, "--batch-size", 16 * 1024, "--steps", 4]
    names = {25: "NVLink", 8: "PCIe", 3: "the network"}
    for choice in ("off", "auto"):
        figures = figures_of(*embed(bench, dataset, *job, "--relay", choice, start=on_ranks(16)))
        for link in figures["links"]:
            bench.show(
                f"simulated, --relay {choice}: MB a step on {names[link['speed']]}",
                link["bytes"] / 4e6,
            )
