"""Gives the commands of a test GPUs: two emulated ones, or those of this machine."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

BUILD = Path(os.environ["MQGNN_BUILD"])
CUDA_BUILD = Path(__file__).parents[2] / "build-cuda"
VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES")  # Before the tests hide them.
# Set by scripts/gpu-check, which has put the programs on the PATH: "gpu", or "emulation".
CHECKED = os.environ.get("MQGNN_CHECKED")
JOB = ["--hidden", 16, "--fanout", "4,3", "--batch-size", 64, "--steps", 14, "--sync", "lockstep"]


def counts_of(command, folder, *words, **options):
    """The emulation's report on each rank of a command, and the command's result."""
    file = folder / "report.jsonl"
    file.unlink(missing_ok=True)
    done = command(*words, env=os.environ | {"MQGNN_EMULATION_REPORT": str(file)}, **options)
    return [json.loads(line) for line in file.read_text().splitlines()], done


def device_in_script(name):
    """PyTorch's name for it. For "emulated", call it before mqgnn is imported, which then takes the
    tensors of the CPU for those of this rank's emulated GPU."""
    if name != "emulated":
        return name
    spec = importlib.util.spec_from_file_location("mqgnn._core", BUILD / "tests/emulated_core.so")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    import mqgnn.gpus

    count = int(os.environ["MQGNN_EMULATED_GPUS"])
    mqgnn.gpus._index_of = lambda device: mqgnn.rank() % count
    mqgnn.gpus._stream_of = lambda device: 0
    return "cpu"


def show_real_gpus(monkeypatch):
    """Returns how many there are, or skips the test."""
    listing = subprocess.getoutput("nvidia-smi -L") if shutil.which("nvidia-smi") else ""
    gpus = 1 if CHECKED else sum(line.startswith("GPU ") for line in listing.splitlines())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if VISIBLE is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE)
        gpus = min(gpus, len(VISIBLE.replace(",", " ").split()))
    if gpus == 0:
        pytest.skip("this machine has no GPU, so real NCCL and real kernels cannot run")
    return gpus


@contextmanager
def use_gpus(kind, monkeypatch):
    """Yields how many there are."""
    if kind == "real":
        gpus = show_real_gpus(monkeypatch)
        if not CHECKED:
            if not (CUDA_BUILD / "bin/mqgnn-train").exists():
                pytest.skip("needs `scripts/build --cuda`")
            monkeypatch.setenv("PATH", f"{CUDA_BUILD / 'bin'}:{os.environ['PATH']}")
        yield gpus
        return
    # It also takes the emulated NCCL's messages, which a killed rank leaves behind.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name in ("mqgnn", "mqgnn-partition", "mqgnn-serve"):
            shutil.copy(BUILD / "bin" / name, folder)
        shutil.copy(BUILD / "tests/emulated_train", f"{folder}/mqgnn-train")
        shutil.copy(BUILD / "tests/emulated_serve_model", f"{folder}/mqgnn-serve-model")
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setenv("MQGNN_EMULATED_GPUS", "2")
        monkeypatch.setenv("TMPDIR", folder)
        yield 2
