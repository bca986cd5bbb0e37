"""Usage: same_losses.py record|compare FILE

Shows that a change of structure changes no result. With the `mqgnn` on the PATH, it trains each
model, sampler, strategy and task for 20 steps in lockstep, and records the losses, or compares them
with those that another build recorded on this machine.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from support.commands import Processes, metrics, mqgnn, partition
from support.graphs import community_graph, write_arrays
from support.tasks import many_graphs, shop_graph, with_labels

TOLERANCE = 1e-5
MODELS = ["sage", "sage-max", "gcn", "gin", "gat", "gatv2", "transformer"]
# The graph, and the options, of jobs that every strategy takes.
EVERYWHERE = [
    *[("plain", f"--model {model}") for model in MODELS],
    ("plain", "--layers 3 --hidden 64"),
    ("plain", "--residual --layer-norm"),
    ("plain", "--binary"),
    ("bits", "--binary"),
    ("links", "--task link --model gcn"),
    ("links", "--task link --decoder mlp"),
    ("graphs", "--task graph --model gin"),
    ("several", ""),
    ("number", "--layers 1"),
    ("bare", ""),
    *[("typed", f"--model {model}") for model in ("sage", "rgcn", "gat")],
]
SAMPLED = [("plain", f"--sampler {name}") for name in ("labor", "gns", "fastgcn", "ladies")]
ONLY_DATA = [
    ("plain", "--precision bf16"),
    ("bare", "--embeddings table"),
    ("typed", "--embeddings table"),
    *[("typed", f"--model {model}") for model in ("sage-max", "gin", "transformer")],
    # Some of its biases have a gradient of zero, whose rounding Adam would take for a direction.
    ("typed", "--model gatv2 --optimizer sgd --lr 0.1"),
]
TOWERS = [("plain", "--model sage"), ("typed", "--model sage"), ("typed", "--model gat")]


def serve_graphs(folder, processes):
    plain = community_graph(600)
    inputs = {
        "plain": (plain, []),
        "bits": (plain, ["--binary"]),
        "links": (plain, ["--link-split", "0.8,0.1,0.1"]),
        "graphs": (many_graphs(120), []),
        "several": (with_labels("several", 300), ["--float16"]),
        "number": (with_labels("number", 300), []),
        "bare": ({name: values for name, values in plain.items() if name != "features"}, []),
    }
    for name, (arrays, options) in inputs.items():
        partition(write_arrays(folder / f"{name}.in", arrays), folder / name, 4, *options)
    shop_graph(folder / "typed.in", 120, 40)
    partition(folder / "typed.in", folder / "typed", 4)
    return {name: processes.serve_in_halves(folder / name) for name in [*inputs, "typed"]}


def jobs():
    usual = "--sync lockstep --hidden 16 --batch-size 32"
    for strategy, cases in (
        ("data", EVERYWHERE + SAMPLED + ONLY_DATA),
        ("split", EVERYWHERE + SAMPLED),
        ("full --mapping fixed --pieces 2", EVERYWHERE),
    ):
        for graph, options in cases:
            yield "train", graph, f"--strategy {strategy} {options}", usual
    for graph, options in TOWERS:
        yield "embed", graph, options, "--dim 8 --batch-size 32"


def all_losses():
    losses = {}
    with tempfile.TemporaryDirectory() as scratch, Processes() as processes:
        servers = serve_graphs(Path(scratch), processes)
        run = Path(scratch) / "run"
        for command, graph, options, usual in jobs():
            words = options.split()
            for name, value in zip(usual.split()[::2], usual.split()[1::2], strict=True):
                words += [] if name in words else [name, value]
            job = [command, servers[graph], "-o", run, "--overwrite", "--steps", 20, "--map", "own"]
            mqgnn(*job, *words, ranks=2)
            found = metrics(run, "loss") + metrics(run, "valid_loss")
            losses[f"{command} {graph} {options}"] = found
    return losses


def main(action, file):
    if action == "record":
        Path(file).write_text(json.dumps(all_losses()))
        return 0
    recorded = json.loads(Path(file).read_text())
    gaps = {job: np.abs(np.subtract(new, recorded[job])).max() for job, new in all_losses().items()}
    for job, gap in gaps.items():
        print(f"{gap:.1e} {'same' if gap <= TOLERANCE else 'DIFFERENT'} {job}")
    return int(not all(gap <= TOLERANCE for gap in gaps.values()))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("record", "compare"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
