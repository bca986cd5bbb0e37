import numpy as np
import pytest

from support.commands import mqgnn_json, partition, refusal
from support.graphs import read_column, stored_edges


def test_columns_keep_their_values_and_features_are_replaced_in_a_dataset(arrays, tmp_path):
    times, wide = np.arange(600) + (1 << 62), np.asfortranarray(np.arange(1200.0).reshape(600, 2))
    np.save(tmp_path / "times.npy", times)
    np.save(tmp_path / "wide.npy", wide)
    first = partition(
        arrays, tmp_path / "a", 3, "--standardize", "--columns", f"time={tmp_path}/times.npy"
    )
    second = partition(first, tmp_path / "b", 2, "--columns", f"features={tmp_path}/wide.npy")
    assert read_column(first, "time") == read_column(second, "time") == times.tolist()
    assert read_column(second, "features") == wide.tolist()
    assert [mqgnn_json("info", each)["transforms"] for each in (first, second)] == [
        ["standardize"],
        [],
    ]
    assert stored_edges(first) == stored_edges(second)


@pytest.mark.parametrize(
    ("names", "array", "cause"),
    [
        (["age"], np.zeros(599), "needs a row for each of 600 nodes"),
        (["age"], np.zeros(600, ">i4"), "little-endian"),
        (["features"], np.where(np.arange(600) == 7, np.nan, 0), 'node "7" is not finite'),
        (["label"], np.zeros(600), "its own use for the name label"),
        (["../age"], np.zeros(600), "letters, digits and _"),
        (["age", "age"], np.zeros(600), "names age twice"),
    ],
)
def test_a_column_that_does_not_fit_is_refused(arrays, tmp_path, names, array, cause):
    np.save(tmp_path / "column.npy", array)
    columns = ",".join(f"{name}={tmp_path}/column.npy" for name in names)
    assert cause in refusal("partition", arrays, "-o", tmp_path / "out", "--columns", columns)
    assert not (tmp_path / "out").exists()
