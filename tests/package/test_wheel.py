"""The wheel of `scripts/wheel`, in minimal Debian roots that have only Python, pip and curl.

MQGNN_TEST_WHEELS may name a folder that the script has filled already.
"""

import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.manual import EXAMPLES, tutorial
from support.scripts import TESTS, run

pytestmark = pytest.mark.slow

LONG = 3600  # Seconds, for builds and downloads.
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# For each release of Debian: the wheel that its Python takes, the extras, and their PyTorch.
SYSTEMS = {
    "bookworm": ("cp311-cp311", "pyg,mpi,parquet", "2.11"),
    "trixie": ("cp312-abi3", "torch,mpi,parquet", "2.16"),
}
ENTER = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys"'


class Root:
    def __init__(self, release, folder, wheels):
        self.folder = folder
        tag, self.extras, self.torch = SYSTEMS[release]
        packages = "--include=python3-venv,curl"
        run("debootstrap", "--variant=minbase", packages, release, folder, timeout=LONG)
        for file in ("/etc/hosts", CERTIFICATES):  # For a network with an index of its own.
            (folder / file[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / file[1:])
        (wheel,) = wheels.glob(f"*-{tag}-manylinux_2_28_x86_64.whl")
        self.wheel = f"/{Path(shutil.copy(wheel, folder)).name}"

    def run(self, script, environment="full", folder="/", **options):
        """In the shell of a virtual environment."""
        variables = {"PATH": f"/{environment}/bin:/usr/bin:/bin", "HOME": "/root"}
        variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        variables |= {name: each for name, each in os.environ.items() if name.startswith("PIP_")}
        enter = f'{ENTER} && exec {shutil.which("chroot")} "$0" bash -ec "$1"'
        script = f"mkdir -p {folder}; cd {folder}\n{script}"
        line = [shutil.which("unshare"), "--mount", "bash", "-c", enter, self.folder, script]
        return run(*line, env=variables, **options)

    def install(self, environment, extras=""):
        pip = f"/{environment}/bin/pip install --no-cache-dir --only-binary :all:"
        self.run(f"python3 -m venv /{environment}; {pip} '{self.wheel}{extras}'", timeout=LONG)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    if not (folder := os.environ.get("MQGNN_TEST_WHEELS")):
        run(TESTS.parent / "scripts/wheel", folder := tmp_path_factory.mktemp("dist"), timeout=LONG)
    return Path(folder)


@pytest.fixture(scope="module", params=SYSTEMS)
def root(request, tmp_path_factory):
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        pytest.skip("a Debian root needs debootstrap, and the rights of root")
    folder = tmp_path_factory.mktemp(request.param)
    made = Root(request.param, folder, request.getfixturevalue("wheels"))
    made.run("! command -v cc gcc c++ mpirun conda")
    made.install("server")
    made.install("full", f"[{made.extras}]")
    made.run("mqgnn generate -o arrays --nodes 2000; mqgnn partition arrays -o dataset --parts 2")
    yield made
    shutil.rmtree(folder)


def test_the_wheels_are_small_with_their_licenses_and_the_source_is_complete(wheels):
    sizes = [each.stat().st_size for each in wheels.glob("*.whl")]
    assert len(sizes) == 2 and max(sizes) <= 50 << 20
    with zipfile.ZipFile(next(wheels.glob("*.whl"))) as wheel:
        assert any("/licenses/gnutls/" in name for name in wheel.namelist())
    with tarfile.open(next(wheels.glob("*.tar.gz"))) as source:
        names = {name.partition("/")[2] for name in source.getnames()}
    assert names >= set(run("git", "ls-files", cwd=TESTS.parent).stdout.splitlines())


def test_the_tutorial_runs_to_its_end(root):
    done = root.run(tutorial(), folder="/tutorial")
    assert "with 2 ranks" in done.stderr
    assert float(re.search(r"test accuracy ([\d.]+)", done.stderr)[1]) > 0.9
    assert '"id":"new"' in done.stdout and '"task":"node"' in done.stdout
    assert f"LibTorch: {root.torch}." in root.run("mqgnn doctor").stdout


@pytest.mark.parametrize(
    ("start", "ranks"),
    [
        ("python", 1),
        ("mpirun -np 2 --oversubscribe --bind-to none python", 2),
        # Its ranks print without a buffer, and --tee keeps their lines apart.
        ("torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 --tee 1", 2),
    ],
    ids=["python", "mpirun", "torchrun"],
)
def test_the_python_examples_learn(root, start, ranks):
    # DGL has no wheel for these versions of PyTorch.
    lacking = ["import dgl", *["torch_geometric"] * ("pyg" not in root.extras)]
    for name, text in EXAMPLES.items():
        if "import mqgnn" not in text or any(each in text for each in lacking):
            continue
        (root.folder / f"{name}.py").write_text(text)
        scores = re.findall(r"accuracy'?:? ([01]\.\d+)", root.run(f"{start} {name}.py").stdout)
        assert scores == scores[:1] * ranks and float(scores[0]) > 0.8


@pytest.mark.parametrize("first", ["mqgnn", "torch", "pyarrow"])
def test_a_process_has_one_openmp_and_working_streams_whatever_it_imports_first(root, first):
    (root.folder / "order.py").write_text(
        f"import {first}, mqgnn, torch\n"
        "assert mqgnn.Graph('dataset').num_nodes == 2000\n"
        "try: torch.ones(2, 3) @ torch.ones(4, 5)\n"
        "except RuntimeError as error: print(error)\n"
        "print(open('/proc/self/maps').read())"
    )
    printed = root.run("python order.py").stdout
    assert "(2x3 and 4x5)" in printed
    assert len(set(re.findall(r"\S*libgomp\S*", printed))) == 1


def test_parquet_goes_through_pyarrows_library(root):
    root.run("mqgnn train dataset -o r --steps 5; mqgnn predict r dataset -o all.parquet")
    (root.folder / "tables.py").write_text(
        "import mqgnn, pyarrow, pyarrow.parquet as parquet\n"
        "assert len(parquet.read_table('all.parquet')) == 2000\n"
        "edges = pyarrow.table({'source': [1, 2], 'target': [2, 3]})\n"
        "parquet.write_table(edges, 'edges.parquet')\n"
        "mqgnn.partition(edges='edges.parquet', output='small', parts=1)\n"
        "assert mqgnn.Graph('small').num_nodes == 3"
    )
    root.run("python tables.py")
    lacking = root.run("mqgnn partition --edges edges.parquet -o no --parts 1", "server", status=2)
    assert "needs pyarrow 24" in lacking.stderr


def test_other_encodings_and_spellings_are_known_without_icus_locales(root):
    (root.folder / "edges.csv").write_text("source,target\n東京,大阪\n大阪,京都\n", "shift_jis")
    cut = "mqgnn partition --edges edges.csv --parts 1 --encoding shift_jis -o"
    root.run(f"{cut} cities", "server")
    assert "大阪".encode() in b"".join(map(Path.read_bytes, root.folder.glob("cities/*/*")))
    (root.folder / "kinds.csv").write_text("id,label\n東京,ｶﾅ\n大阪,カナ\n京都,x\n", "shift_jis")
    twins = root.run(f"{cut} twins --nodes kinds.csv --label-column label", "server", status=2)
    assert "is also written" in twins.stderr


def test_a_server_needs_no_pytorch_and_a_trainer_says_which_it_needs(root):
    root.run(
        "! python -c 'import torch'; python -c \"import mqgnn; mqgnn.Graph('dataset')\"\n"
        "mqgnn serve dataset --listen ipc:///graph & trap 'kill $!' EXIT\n"
        "/full/bin/mqgnn train ipc:///graph -o served --steps 5 --map none",
        "server",
    )
    remedy = "/server/bin/python3 -m pip install 'torch==2.16.*'"
    assert remedy in root.run("mqgnn train dataset -o no", "server", status=2).stderr
    launch = "mqgnn launch --servers 1 --trainers 1 --dataset dataset --"
    assert "extra `mpi`" in root.run(f"{launch} true", "server", status=1).stderr
    # Another environment's command starts the shell's Python, and finds its own mpirun.
    printed = root.run(f"/full/bin/{launch} python -c 'import sys; print(sys.prefix)'", "server")
    assert printed.stdout.strip().endswith("/server")
    (torch := root.folder / "other/torch").mkdir(parents=True)
    (torch / "__init__.py").touch()
    root.run("PYTHONPATH=/other mqgnn --version")
    (torch / "version.py").write_text("__version__ = '2.9.1+cpu'\n")
    job = "PYTHONPATH=/other mqgnn launch --servers 1 --trainers 1 train dataset -o no"
    assert "has 2.9.1+cpu; run `" in root.run(job, status=2).stderr
