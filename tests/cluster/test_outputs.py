"""Results stay whole and private, and take the place of nothing else."""

import os
import resource
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.commands import mqgnn, mqgnn_json, partition, predict, refusal


@pytest.fixture(scope="module")
def run(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    mqgnn("train", datasets[1], "-o", folder, "--steps", 1)
    return folder


@pytest.mark.parametrize("closed", ["2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_change_no_result(arrays, datasets, run, tmp_path, closed):
    script = f"""
        mqgnn partition {arrays} -o dataset --parts 3 {closed}
        mqgnn predict {run} dataset -o out.csv {closed}
    """
    subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, check=True, timeout=120)
    assert mqgnn_json("info", tmp_path / "dataset", "--verify") == mqgnn_json("info", datasets[3])
    predict(run, datasets[3])
    assert (tmp_path / "out.csv").read_text() == (run / "predictions.csv").read_text()


def test_what_is_replaced_keeps_its_owner_and_mode(arrays, run, tmp_path):
    dataset, table = partition(arrays, tmp_path / "dataset", 1), tmp_path / "out.csv"
    mqgnn("predict", run, dataset, "-o", table)
    owner = 65534 if os.geteuid() == 0 else os.geteuid()
    for path in (dataset, table, *dataset.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
        os.chown(path, owner, -1)
    partition(arrays, dataset, 2, "--overwrite")
    mqgnn("predict", run, dataset, "-o", table, "--overwrite")
    for path in (dataset, table, *dataset.rglob("*")):
        assert (path.stat().st_mode & 0o77, path.stat().st_uid) == (0, owner), path


@pytest.mark.parametrize("name", ["part-00000.csv", "part-00000"])
def test_a_strangers_file_in_a_dataset_is_not_deleted(arrays, tmp_path, name):
    (partition(arrays, tmp_path, 1) / name).write_text("mine")
    assert f"would also delete {tmp_path / name}" in refusal(
        "partition", arrays, "-o", tmp_path, "--overwrite"
    )


def test_predictions_replace_neither_their_list_nor_a_strangers_table(datasets, run, folder):
    files = {"nodes.csv": "id,age\n1,30\n", "list.csv": "id,prediction\n1,0\n"}
    files["noted.csv"] = "id,prediction,score,note\n1,0,0.5,checked\n"
    folder.write(files)
    for name in files:
        job = ["predict", run, datasets[1], "-o", name, "--nodes", "list.csv", "--overwrite"]
        assert "is an input, or no result of mqgnn" in refusal(*job, cwd=folder.path)
        assert (folder.path / name).read_text() == files[name]


@pytest.mark.parametrize("name", ["out.npy", "out.parquet", "out.txt", "out.csv"])
def test_a_result_replaces_an_earlier_one_and_no_other_file(datasets, run, tmp_path, name):
    job = ["predict", run, datasets[1], "--embeddings", "--overwrite", "-o", tmp_path / name]
    mqgnn(*job)
    mqgnn(*job)
    np.save(tmp_path / "out.npy", np.ones((600, 4), np.float32))
    pq.write_table(pa.table({"id": [1], "d0": [0.5]}), tmp_path / "out.parquet")
    for edges in ("out.txt", "out.csv"):
        (tmp_path / edges).write_text("1 2\n2 3\n")
    content = (tmp_path / name).read_bytes()
    assert "no result of mqgnn" in refusal(*job)
    assert (tmp_path / name).read_bytes() == content


def test_a_new_run_is_as_private_as_the_model_that_it_replaces(datasets, tmp_path):
    job = ["train", datasets[1], "-o", tmp_path, "--steps", 1, "--overwrite"]
    mqgnn(*job)
    for name in ("model.safetensors", "config.toml", "summary.json"):
        (tmp_path / name).chmod(0o600)
    mqgnn(*job)
    assert (tmp_path / "summary.json").stat().st_mode & 0o777 == 0o600
    assert [each.stat().st_mode & 0o777 for each in tmp_path.rglob("*.safetensors")] == [0o600] * 2


def test_a_summary_that_cannot_be_printed_fails_a_launch(datasets, tmp_path):
    job = ["mqgnn", "launch", "--json", "train", datasets[1], "-o", tmp_path, "--steps", "1"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(job, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert done.returncode == 1 and "standard output: No space left" in done.stderr


def test_an_output_that_cannot_be_replaced_is_refused_before_the_work(tmp_path):
    (tmp_path / "link").symlink_to("absent")
    assert "a link to nothing" in refusal("partition", "absent.csv", "-o", "link", cwd=tmp_path)
    (tmp_path / "disk").mkdir()
    script = "mount -t tmpfs none disk || exit 77; mqgnn partition absent.csv -o disk"
    line = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("this user may not mount in a namespace")
    assert done.returncode == 2 and "disk is a mount point" in done.stderr


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_limit_on_the_size_of_files_is_named(datasets, run, tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    job = ["predict", run, datasets[1], "-o", tmp_path / name]
    message = refusal(*job, status=1, preexec_fn=limit)
    assert f"cannot write {tmp_path}/.{name}" in message and message.endswith("File too large")
    assert not list(tmp_path.iterdir())


def test_a_path_in_latin_1_works_or_is_named(arrays, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    job = ["train", partition(arrays, folder / "dataset", 2), "-o", folder / "run", "--resume"]
    mqgnn(*job, "--steps", 1)
    assert mqgnn_json(*job, "--steps", 2)["steps"] == 2
    assert "# graph is left out" in (folder / "run/config.toml").read_text()
    assert "is not UTF-8" in refusal("launch", *job)


def test_thousands_of_edge_types_need_few_open_files(folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    types = (f'[edges.r{i}]\nfile = "e.csv"\nsource = "a"\ntarget = "a"\n' for i in range(2000))
    folder.write({"e.csv": "src,dst\n1,2\n", "schema.toml": "[nodes.a]\n" + "".join(types)})
    assert folder.cut("--schema", "schema.toml", preexec_fn=limit)["edges"] == 4000
