"""Files that a release wrote must open in every later one. Never regenerate these folders."""

import csv
import shutil
from pathlib import Path

import pytest

from support.commands import metrics, mqgnn, mqgnn_json, predict, refusal

# GAT on learned embeddings, and GraphSAGE on features.
SAMPLES = ["version-2", "version-2-sage"]


@pytest.mark.parametrize("version", SAMPLES)
def test_a_stored_dataset_and_model_give_their_stored_predictions(tmp_path, version):
    stored = Path(__file__).parent / version
    assert mqgnn_json("info", stored / "dataset", "--verify")["edges"] == 6
    shutil.copy(stored / "model.safetensors", tmp_path)
    expected = csv.DictReader((stored / "predictions.csv").read_text().splitlines())
    for row, wanted in zip(predict(tmp_path, stored / "dataset"), expected, strict=True):
        assert (row["id"], row["prediction"]) == (wanted["id"], wanted["prediction"])
        assert float(row["score"]) == pytest.approx(float(wanted["score"]), abs=1e-5)


@pytest.mark.parametrize("version", SAMPLES)
def test_a_stored_checkpoint_resumes_to_its_stored_losses(tmp_path, version):
    stored = Path(__file__).parent / version
    run = shutil.copytree(stored / "run", tmp_path / "run")
    expected = metrics(run, "loss")
    job = ["train", stored / "dataset", "-o", run, "--config", run / "config.toml", "--resume"]
    assert "resuming after step 3" in mqgnn(*job).stderr
    assert metrics(run, "loss") == pytest.approx(expected, rel=1e-4)


def test_a_version_that_was_never_released_is_refused_by_number(tmp_path):
    stored = Path(__file__).parent / "version-2"
    model = (stored / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(model.replace(b'version":"2"', b'version":"1"'))
    message = refusal("predict", tmp_path, stored / "dataset", "-o", tmp_path / "out.csv")
    assert "has format version 1, which no release wrote" in message
