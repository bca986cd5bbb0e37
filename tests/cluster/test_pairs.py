"""Any two choices of `train` both have their effects, or are refused for a reason of method."""

import functools
import itertools
import json
import subprocess

import numpy as np
import pytest

from support.commands import PATIENCE, Processes, command_line, error_in, metrics, partition
from support.graphs import community_graph, write_arrays
from support.tasks import many_graphs, shop_graph
from support.tiers import slow

# All but the defaults.
CHOICES = {
    "model": ["sage-max", "gcn", "gin", "rgcn", "gat", "gatv2", "transformer"],
    "sampler": ["labor", "gns", "fastgcn", "ladies"],
    "strategy": ["split", "full"],
    "task": ["link", "graph"],
    "types": ["typed"],
    "cache": ["1M"],
    "wire": ["bf16"],
    "precision": ["bf16"],
}
LAYER_WISE = ("fastgcn", "ladies")
PAIRS = [
    ((one, first), (other, second))
    for one, other in itertools.combinations(CHOICES, 2)
    for first, second in itertools.product(CHOICES[one], CHOICES[other])
]


def reason_against(job):
    """The list of docs/methods.md."""
    model = job.get("model", "gcn" if job.get("sampler") in LAYER_WISE else "sage")
    for applies, reason in (
        ("sampler" in job and job.get("strategy") == "full", "takes all neighbours"),
        ("cache" in job and job.get("strategy") == "full", "reads each row once"),
        (job.get("sampler") in LAYER_WISE and model != "gcn", "samples GCN's matrix"),
        (job.get("task") == "graph" and "types" in job, "needs nodes of one type"),
        (model == "gcn" and "types" in job, "scales by the degrees"),
    ):
        if applies:
            return reason
    return None


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    plain = write_arrays(folder / "plain", community_graph(300))
    shop_graph(folder / "typed", 120, 40)
    links = ["--link-split", "0.8,0.1,0.1"]
    inputs = {
        (None, None): [plain],
        (None, "link"): [plain, *links],
        (None, "graph"): [write_arrays(folder / "graphs", many_graphs(40))],
        ("typed", None): [folder / "typed"],
        ("typed", "link"): [folder / "typed", *links, "--link-type", "buys"],
        ("typed", "graph"): [folder / "typed"],
    }

    @functools.cache
    def served(kind):
        source, *options = inputs[kind]
        dataset = partition(source, folder / f"set-{kind[0]}-{kind[1]}", 4, *options)
        return processes.serve_in_halves(dataset)

    @functools.cache
    def run(**job):
        words = ["train", served((job.pop("types", None), job.get("task"))), "-o", folder / "run"]
        words += ["--overwrite", "--map", "none", "--sync", "lockstep", "--hidden", 8, "--json"]
        words += ["--steps", 6, "--batch-size", 32, "--cache", 0, "--server-sums", "off"]
        if job.get("strategy") == "full":
            del words[-6:]
        elif job.get("sampler") in LAYER_WISE:
            words += ["--layer-size", 20]
        else:
            words += ["--fanout", "2,1", *["--gns-share", 0.2] * (job.get("sampler") == "gns")]
        words += [word for name, value in job.items() for word in (f"--{name}", value)]
        line = command_line(*words, ranks=2 if "strategy" in job else None)
        done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)
        if done.returncode != 0:
            return {"error": error_in(done.stderr), "status": done.returncode}
        return json.loads(done.stdout) | {"losses": metrics(folder / "run", "loss")}

    with Processes() as processes:
        yield lambda job: run(**dict(sorted(job.items())))


def assert_effect(name, job, both, without):
    if name == "cache":
        assert both["cache_hit_rate"] > without["cache_hit_rate"]
        # Cached rows are exact, whatever the wire.
        tolerance = 0.01 if "wire" in job else 1e-5
        np.testing.assert_allclose(both["losses"], without["losses"], rtol=tolerance)
        return
    if name == "wire" and "precision" in job:  # The product would round a server's sums anyway.
        assert both["remote_bytes"] < without["remote_bytes"]
        return
    if name == "strategy":
        assert both["strategy"] == job[name]
        assert both["exchanged_rows"] > 0 or job.get("task") == "graph"
    if job[name] == "split" and job.get("sampler") not in LAYER_WISE:
        np.testing.assert_allclose(both["losses"], without["losses"], rtol=2e-4)
    else:
        assert both["losses"] != without["losses"]
    if job[name] == "bf16":
        np.testing.assert_allclose(both["losses"], without["losses"], rtol=0.05)
    if name == "wire":
        assert both["remote_bytes"] < without["remote_bytes"]


@pytest.mark.parametrize(
    "pair", [pair if pair[0][0] == "types" else slow(pair) for pair in PAIRS], ids=str
)
def test_a_pair_has_both_effects_or_is_refused(train, pair):
    # R-GCN is nothing without types.
    context = {"types": "typed"} if ("model", "rgcn") in pair else {}
    job = context | dict(pair)
    both = train(job)
    if reason := reason_against(job):
        assert both["status"] == 2 and reason in both["error"]
        return
    assert "error" not in both, both["error"]
    assert np.isfinite(both["losses"]).all() and both["test"] is not None
    for name in dict(pair).keys() - context.keys():
        rest = {key: value for key, value in job.items() if key != name}
        if rest.get("sampler") in LAYER_WISE and name == "model":  # It is their default.
            continue
        assert_effect(name, job, both, train(rest))
