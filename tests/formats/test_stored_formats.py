"""Files that a release wrote must open in every later one. Never regenerate these folders."""

import csv
import shutil
from pathlib import Path

import pytest

from support.commands import mqgnn_json, predict


@pytest.mark.parametrize("version", ["version-1"])
def test_a_stored_dataset_and_model_give_their_stored_predictions(tmp_path, version):
    stored = Path(__file__).parent / version
    assert mqgnn_json("info", stored / "dataset", "--verify")["edges"] == 6
    shutil.copy(stored / "model.safetensors", tmp_path)
    expected = csv.DictReader((stored / "predictions.csv").read_text().splitlines())
    for row, wanted in zip(predict(tmp_path, stored / "dataset"), expected, strict=True):
        assert (row["id"], row["prediction"]) == (wanted["id"], wanted["prediction"])
        assert float(row["score"]) == pytest.approx(float(wanted["score"]), abs=1e-5)
