"""What only a real GPU can show: races, its libraries, and kernels of thousands of blocks."""

import shutil

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition
from support.gpus import CHECKED, use_gpus
from support.scripts import run
from support.tasks import shop_graph

NODES = 1000 if CHECKED == "emulation" else 100_000
MODELS = ["sage", "gcn", "gin", "sage-max", "gat", "gatv2", "transformer"]


@pytest.fixture(autouse=True, params=["real"])
def gpus(request, monkeypatch):
    with use_gpus(request.param, monkeypatch) as count:
        yield count


@pytest.mark.parametrize("spare_ranks", [0, 1])
def test_the_doctor_passes(gpus, spare_ranks):
    report = mqgnn_json("doctor", "--device", "cuda", ranks=gpus + spare_ranks)
    assert ("GPU-through-MPI" if spare_ranks else "NCCL") + " all-to-all" in report["checks"]
    assert report["ok"]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_nothing_in_our_kernels(tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on the PATH")
    # Asking whether an event is reached, or whether memory can be pinned, counts as an API error.
    watch = ["--tool", tool, "--kernel-name", "kns=mqgnn", "--report-api-errors", "no"]
    watch += ["--target-processes", "all", "--require-cuda-init", "no", "--error-exitcode", 9]
    done = run("compute-sanitizer", *watch, "mqgnn", "doctor", "--device", "cuda")
    assert "GPU draws by type" in done.stdout


@pytest.mark.parametrize(
    ("kind", "options", "ranks"),
    [
        *(("", f"--model {model}", None) for model in MODELS),
        ("", "--sampler labor --device-cache 20K", 2),
        ("--float16", "--strategy split", 2),
        ("", "--strategy full --model gcn", 2),
        ("--link-split 0.98,0.01,0.01", "--task link --metric recall@20", None),
        ("typed", "--model rgcn", None),
        ("typed", "--model gat", None),
    ],
)
def test_a_large_graph_gives_the_cpus_losses_and_scores(tmp_path, kind, options, ranks):
    if kind == "typed":
        shop_graph(tmp_path / "in", NODES // 2, NODES // 2)
    else:
        mqgnn("generate", "-o", tmp_path / "in", "--nodes", NODES, "--features", 16)
    stored = [] if kind == "typed" else kind.split()
    job = ["train", partition(tmp_path / "in", tmp_path / "set", 2, *stored), *options.split()]
    job += ["--hidden", 32, "--steps", 4, "--sync", "lockstep", "--threads", 2]
    cpu, cuda = (
        mqgnn_json(*job, "-o", tmp_path / device, "--device", device, ranks=ranks)
        for device in ("cpu", "cuda")
    )
    found, expected = (metrics(tmp_path / device, "loss") for device in ("cuda", "cpu"))
    assert len(found) == 4
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert (cuda["valid"], cuda["test"]) == pytest.approx((cpu["valid"], cpu["test"]), abs=0.005)
