"""The real CUDA build: what it holds, and what it does without a GPU."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, refusal

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build-cuda"

pytestmark = pytest.mark.skipif(
    not (BUILD / "bin/mqgnn-train").exists(), reason="needs `scripts/build --cuda`"
)


def output(*line, **options):
    return subprocess.run(line, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture
def environment():
    return os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}


@pytest.mark.slow
def test_every_kernel_file_is_compiled_for_each_generation_from_turing_on():
    nvcc = re.search(r"CMAKE_CUDA_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    listing = output(
        Path(nvcc).with_name("cuobjdump"), "--list-elf", BUILD / "trainer/libmqgnn_compute.so"
    )
    files = len(list((ROOT / "common").rglob("*.cu")))
    assert {listing.count(f".sm_{code}.cubin") for code in (75, 80, 90, 100, 120)} == {files}


@pytest.mark.slow
def test_only_the_trainer_loads_cuda_libtorch_and_nccl():
    libraries = output("ldd", BUILD / "bin/mqgnn-train")
    assert libraries.count("libtorch_cuda.so =>") == libraries.count("libnccl.so.2 =>") == 1
    assert "libcud" not in output("ldd", BUILD / "bin/mqgnn-serve")


@pytest.mark.slow
def test_without_a_gpu_it_trains_on_the_cpu_and_refuses_cuda(datasets, environment, tmp_path):
    job = ["train", datasets[3], "--steps", 10, "--sync", "lockstep"]
    assert mqgnn_json(*job, "-o", tmp_path / "a", env=environment, ranks=2)["device"] == "cpu"
    mqgnn(*job, "-o", tmp_path / "b")
    np.testing.assert_allclose(*(metrics(tmp_path / run, "loss") for run in "ab"), rtol=1e-4)
    message = refusal(*job, "-o", tmp_path / "c", "--device", "cuda", env=environment, ranks=2)
    assert re.search("no usable GPU: .*(NVIDIA driver|no CUDA-capable device)", message)
    assert not (tmp_path / "c").exists()
