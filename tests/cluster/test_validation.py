"""Validation that would be a large share of a job is thinned out. The final scores are exact."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition, predict
from support.graphs import accuracy_of, community_graph, write_arrays

JOB = ["--hidden", 512, "--fanout", "2,2,2", "--batch-size", 50, "--sync", "lockstep"]


@pytest.fixture(scope="module")
def few_labels(tmp_path_factory):
    """An epoch has two short steps, and validation's neighbourhoods are the whole graph."""
    folder = tmp_path_factory.mktemp("few-labels")
    arrays = community_graph(12_000, train=100, valid=2000)
    return arrays, partition(write_arrays(folder / "in", arrays), folder / "set", 3)


def test_a_fixed_sample_picks_the_model_on_any_ranks(few_labels, tmp_path):
    arrays, dataset = few_labels
    summary = mqgnn_json("train", dataset, "-o", tmp_path / "one", *JOB, "--epochs", 3)
    sampled = ["--eval-every", 1, "--eval-fanout", "2,2,2"]
    mqgnn("train", dataset, "-o", tmp_path / "two", *JOB, "--epochs", 3, *sampled, ranks=2)
    np.testing.assert_allclose(
        *(metrics(tmp_path / run, "valid_loss") for run in ("one", "two")), rtol=1e-3
    )
    rows = predict(tmp_path / "one", dataset)
    for split in ("valid", "test"):
        assert summary[split] == pytest.approx(
            accuracy_of(rows, arrays["labels"], arrays[f"{split}_idx"])
        )
    seconds = summary["seconds"]
    assert min(seconds.values()) > 0 and 0 < summary["validation_seconds"] < seconds["evaluate"]


def test_exact_validations_are_spaced_out_unless_the_user_says_when(few_labels, tmp_path):
    job = ["train", few_labels[1], *JOB, "--epochs", 6, "--eval-fanout", "-1,-1,-1", "--overwrite"]
    assert "to save time, validating every " in mqgnn(*job, "-o", tmp_path).stderr
    spaced = metrics(tmp_path, "valid_loss")
    assert "to save time" not in mqgnn(*job, "-o", tmp_path, "--eval-every", 1).stderr
    each = metrics(tmp_path, "valid_loss")
    # A model that overfits soon is caught by the early ones.
    assert len(each) == 6 and spaced == [each[epoch - 1] for epoch in (1, 2, 4, 6)]
