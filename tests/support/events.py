"""Small logs of payments, with many equal times, and the jobs that learn from them."""

import csv

import numpy as np

from support.commands import mqgnn, predict

NODES = 40
LAST = 300
COLUMNS = [
    *("--edge-feature-columns", "amount,channel", "--outcome-columns", "loss"),
    *("--edge-label-column", "label"),
]
TYPES = ["--source-type", "user", "--target-type", "shop"]
JOB = ["--hidden", 16, "--batch-size", 64, "--steps", 12, "--threads", 1, "--sync", "lockstep"]


def payment(rng, time):
    source, target = (rng.integers(NODES, size=2) ** 2 // NODES).tolist()
    return {
        "source": f"n{source}",
        "target": f"n{target}",
        "time": int(time),
        "amount": round(float(rng.normal(50, 20)), 2),
        "channel": str(rng.choice(["web", "shop", "phone"])),
        "loss": round(float(rng.exponential(5)), 2),
        "label": str(rng.choice(["ok", "bad"])),
    }


def payments(seed=0, count=900):
    """In no order of time. Each node is a source and a target at time 0, so none depends on later
    rows to exist."""
    rng = np.random.default_rng(seed)
    first = [
        payment(rng, 0) | {"source": f"n{node}", "target": f"n{(node + 1) % NODES}"}
        for node in range(NODES)
    ]
    rows = first + [payment(rng, time) for time in rng.integers(1, LAST, count)]
    return [rows[at] for at in rng.permutation(len(rows))]


def write(file, rows, columns=None):
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return file


def dataset_of(rows, folder, *options):
    edges = write(folder.with_suffix(".csv"), rows)
    mqgnn("partition", "--edges", edges, "-o", folder, "--overwrite", *options)
    return folder


def node_table(file, timed=False):
    rng = np.random.default_rng(1)
    rows = [{"id": f"n{node}", "age": round(float(rng.normal()), 3)} for node in range(NODES)]
    for row in rows if timed else ():
        row |= {"time": int(rng.integers(LAST)), "label": str(rng.choice(["a", "b"]))}
    return write(file, rows)


def examples(file, count=200):
    rng = np.random.default_rng(2)
    columns = rng.integers(NODES, size=count), rng.integers(LAST, size=count), rng.random(count)
    rows = zip(*columns, strict=True)
    return write(file, [{"id": f"n{n}", "time": t, "label": round(y, 3)} for n, t, y in rows])


def answers(run, graph, rows, *options, ranks=None):
    """The numbers that `predict` gives for some pairs or nodes, with all their bits."""
    listed = "--nodes" if "id" in rows[0] else "--pairs"
    file, output = write(run / "questions.csv", rows), run / "answers.npy"
    mqgnn("predict", run, graph, listed, file, "-o", output, "--overwrite", *options, ranks=ranks)
    return np.load(output)


def scores(run, graph, rows, column="score"):
    listed = "--nodes" if "id" in rows[0] else "--pairs"
    table = predict(run, graph, listed, write(run / "questions.csv", rows))
    return [float(row[column]) for row in table]


def with_another_future(rows, moment, rng):
    """Changes, deletes and adds events from `moment` on, and brings new nodes."""
    changed = []
    for row in rows:
        fate = rng.integers(3) if row["time"] >= moment else None
        if fate != 0:
            other = payment(rng, rng.integers(moment, LAST + 50))
            kept = ("source", "target", "time") if fate == 1 else ()
            changed.append(row if fate is None else other | {key: row[key] for key in kept})
    for time in [moment] * 40 + rng.integers(moment, LAST, 100).tolist():
        changed.insert(rng.integers(len(changed)), payment(rng, time))
    return changed
