"""Links: an epoch against PyKEEN, and recommending among a million targets."""

import gzip
import http.client
import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.serving import serving
from benchmarks.workbench import Workbench, figures_of, median

WIDTH, BATCH = 256, 2048  # Our defaults for FB15k-237.
TARGETS = 1_000_000
ITEMS_PER_TASTE = 500


def triples(bench: Workbench) -> None:
    folder = bench.real_graph("fb15k-237")
    if folder is None:
        return
    dataset, plain = bench.dataset(folder, 1), bench.work / "triples.txt"
    (given,) = folder.glob("train.txt*")
    plain.write_bytes(
        gzip.decompress(given.read_bytes()) if given.suffix == ".gz" else given.read_bytes()
    )
    job = bench.train(dataset, "--task", "link", "--epochs", 1, "--no-eval")
    commands = {
        "mqgnn": job,
        "mqgnn, against all nodes": [*job, "--negatives", 20_000],
        "pykeen": [*bench.peer("pykeen", "pykeen_peer"), plain, WIDTH, BATCH],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(bench.rounds):
        for name, words in commands.items():
            figures = figures_of(*words)
            seconds[name].append(figures.get("epoch_seconds") or figures["seconds"]["train"])
    for name, own in seconds.items():
        bench.show(f"{name}: seconds an epoch", float(np.median(own)))
    ratio = float(np.median(seconds["pykeen"]) / np.median(seconds["mqgnn"]))
    bench.at_least("times as fast as PyKEEN", ratio, 3)


def write_purchases(folder: Path, items: int) -> None:
    """Half as many users as items, each with two tastes. Within a taste, few items sell much."""
    rng, tastes = np.random.default_rng(0), items // ITEMS_PER_TASTE
    users = np.arange(items // 2).repeat(12)
    taste = np.where(rng.random(len(users)) < 0.7, users, users // tastes * 7 + users) % tastes
    place = (ITEMS_PER_TASTE * rng.random(len(users)) ** 2).astype(int)
    source = np.concatenate([users, np.arange(items) % (items // 2)])  # Every item has a buyer.
    target = np.concatenate([taste + tastes * place, np.arange(items)])
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table({"source": source, "target": target}), folder / "edges.parquet")


def shop(bench: Workbench, items: int) -> tuple[Path, Path]:
    files = bench.made(f"shop-{items}", lambda out: write_purchases(out, items))
    types = ["--source-type", "user", "--target-type", "item", "--link-split", "1,0,0"]
    dataset = bench.dataset(files, 1, *types)
    job = ["--task", "link", "--loss", "softmax", "--negatives", 256, "--hidden", 64, "--epochs", 4]
    train = ["mqgnn", "train", dataset, *job, "--no-eval", "--overwrite", "-o"]
    return bench.made(f"shop-{items}-model", lambda out: [*train, out]), dataset


def ask(address: str, users: list[int], at_once: int) -> tuple[float, list[set[int]]]:
    """Users a second, for one client, and each one's ten targets."""
    found, start = [], time.perf_counter()
    with closing(http.client.HTTPConnection(address)) as connection:
        for at in range(0, len(users), at_once):
            connection.request(
                "POST", "/v1/recommend", json.dumps({"ids": users[at : at + at_once]})
            )
            for own in json.load(connection.getresponse())["recommendations"]:
                found.append({each["id"] for each in own["targets"]})
    return len(users) / (time.perf_counter() - start), found


def retrieval(bench: Workbench) -> None:
    start = ["serve-model", *shop(bench, TARGETS), "--listen", "127.0.0.1:0"]
    users = np.random.default_rng(1).integers(TARGETS // 2, size=512).tolist()
    began = time.perf_counter()
    with serving(*start) as (_, indexed):
        bench.show("seconds until the service is ready", time.perf_counter() - began)
        with serving(*start, "--exact") as (_, exact):
            for at_once in (1, 64):
                (fast, found), (slow, best) = (
                    ask(each, users, at_once) for each in (indexed, exact)
                )
                bench.show(f"{at_once} to a query: users a second", fast, f"and {slow:.4g} exactly")
                if at_once == 1:
                    bench.at_least("through the index, over exactly", fast / slow, 20)
    recall = np.mean([len(one & other) / 10 for one, other in zip(found, best, strict=True)])
    bench.at_least("share of the exact top ten", float(recall), 0.95)


def all_users(bench: Workbench) -> None:
    rest = ["--top-k", 10, "-o", bench.work / "best.parquet", "--overwrite", "--json"]
    sizes = {"small": TARGETS // 10, "large": TARGETS}
    commands = {name: ["mqgnn", "predict", *shop(bench, n), *rest] for name, n in sizes.items()}
    results = bench.alternate(commands, "wall_seconds")
    for name, runs in results.items():
        bench.at_least(f"{name}: the index's recall", runs[0].get("index_recall", 1), 0.95)
    ratio = median(results["large"], "wall_seconds") / median(results["small"], "wall_seconds")
    bench.at_most("ten times the users and targets: seconds", ratio, 15)
