"""Edges and nodes with times: their order, their split, and what is fitted on them."""

import datetime as dt
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from support.commands import capped, mqgnn
from support.graphs import read_manifest, read_part
from support.inputs import csv_of

NEW_YEAR = 1704067200  # 2024-01-01


def transform(folder, kind, column=""):
    transforms = read_manifest(folder.dataset)["transforms"]
    return next(t for t in transforms if (t["kind"], t.get("column", "")) == (kind, column))


def by_row(folder, *columns):
    """Those columns of the edges that the input lists, in its order."""
    edges = sorted(edge[2:] for edge in folder.edges("reversed", "row", *columns))
    return [edge[2] if len(columns) == 1 else edge[2:] for edge in edges if edge[0] == 0]


def log_of(times, **columns):
    ends = {"src": [f"n{i % 5}" for i in range(len(times))], "dst": ["hub"] * len(times)}
    return {"e.csv": csv_of(ends | {"time": times} | columns)}


@pytest.mark.parametrize("parts", [1, 3])
def test_lists_lie_by_direction_time_and_row(folder, parts):
    source, target, time = np.random.default_rng(0).integers(0, [[30], [30], [9]], (3, 2000))
    arrays = {"in/edge_index.npy": np.array([source, target]), "in/t.npy": time}
    folder.write(arrays).cut("in", "--parts", parts)
    expected = {node: [] for node in range(30)}
    for row, (a, b, at) in enumerate(zip(source, target, time, strict=True)):
        expected[b].append((0, at, row, a))
        expected[a] += [(1, at, row, b)] if a != b else []
    for part in range(parts):
        own = read_part(folder.dataset, part, "node.column.ordinal")
        by_slot = np.concatenate([own, read_part(folder.dataset, part, "node.halo.ordinals")])
        names = ("column.reversed", "column.time", "column.row", "slots", "column.by_source")
        ends = read_part(folder.dataset, part, "edge.offsets")[1:-1]
        lists = [np.split(read_part(folder.dataset, part, f"edge.{name}"), ends) for name in names]
        for node, back, times, rows, slots, by_source in zip(own, *lists, strict=True):
            assert list(zip(back, times, rows, by_slot[slots], strict=True)) == sorted(
                expected[node]
            )
            assert by_source.tolist() == np.lexsort((by_slot[slots], back)).tolist()


@pytest.mark.parametrize(
    ("cell", "time", "per_second"),
    [
        ("2024-01-01", NEW_YEAR, 1),
        ("2024-01-01T01:02", NEW_YEAR + 3720, 1),
        ("2024-01-01 00:00:07.25", NEW_YEAR + 7.25, 1),
        ("2024-01-01T00:00:07Z", NEW_YEAR + 7, 1),
        ("2024-01-01T02:30:00+02:30", NEW_YEAR, 1),
        ("2023-12-31 19:00:00 -0500", NEW_YEAR, 1),
        ("2024-01-01 00:00:07 UTC", NEW_YEAR + 7, 1),
        ("20240101T000007Z", NEW_YEAR + 7, 1),
        (20240101, NEW_YEAR, 1),
        (202401010102, NEW_YEAR + 3720, 1),
        (20240101000007, NEW_YEAR + 7, 1),
        (20240132, 20240132, 0),
        ("1969-12-31T23:59:58.5", -1.5, 1),
        (NEW_YEAR * 1000, NEW_YEAR * 1000, 1000),
        (2017, 2017, 0),
    ],
)
def test_times_are_read_as_people_write_them(folder, cell, time, per_second):
    report = folder.write(log_of([cell])).cut("e.csv")
    assert by_row(folder, "time") == [time]
    assert report["times"]["per_second"] == per_second


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.date64(), pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")]
)
def test_arrows_dates_are_times(folder, kind):
    date = pa.array([dt.datetime(2024, 1, 1, tzinfo=dt.UTC)], pa.timestamp("s")).cast(kind)
    table = pa.table({"src": ["a"], "dst": ["b"], "ts": date})
    pyarrow.parquet.write_table(table, folder.path / "e.parquet")
    folder.cut("e.parquet")
    assert by_row(folder, "time") == [NEW_YEAR]


@pytest.mark.parametrize("cell", ["01/02/2024", "01-02-03", "2024-02-30", "", "NaT", "inf", "7"])
def test_a_doubtful_or_missing_time_is_refused_with_its_line(folder, cell):
    refusal = folder.write(log_of(["2024-01-01", cell])).refusal("e.csv")
    assert "e.csv:3" in refusal
    assert "--time-column" in refusal


def test_dates_with_an_hour_that_could_be_unix_times_are_refused(folder):
    assert "dates with an hour" in folder.write(log_of([2024010100, 2024020123])).refusal("e.csv")


@pytest.mark.parametrize(
    ("column", "cell", "option"),
    [
        ("created", "2024-01-05 10:00", "--time-column"),
        ("paid_at", NEW_YEAR, "--time-column"),
        ("weight", -3, "--weight-column"),
    ],
)
def test_labels_of_edges_are_not_left_beside_what_gives_them_away(folder, column, cell, option):
    folder.write({"e.csv": f"src,dst,{column},y\na,b,{cell},yes\nb,c,{cell},no\n"})
    assert option in folder.refusal("e.csv", "--edge-label-column", "y")
    for answer in column, "none":
        folder.cut("e.csv", "--edge-label-column", "y", option, answer)


def test_without_times_the_graph_is_the_plain_one(folder):
    plain = folder.write({"e.csv": "src,dst\na,b\na,b\nb,b\n"}).cut("e.csv")
    content = read_manifest(folder.dataset)["content"]
    folder.write({"e.csv": "src,dst,time,x\na,b,1,5\na,b,2,6\nb,b,3,7\n"})
    assert folder.cut("e.csv", "--time-column", "none")["edges"] == plain["edges"] == 2
    assert read_manifest(folder.dataset)["content"] == content
    assert folder.cut("e.csv")["edges"] == 5
    assert folder.cut("e.csv", "--self-loops", "drop")["edges"] == 4
    folder.cut("e.csv", "--repeats", "merge")
    assert folder.edges("time") == [(0, 1, 1), (1, 0, 1), (1, 1, 3)]


def test_an_edge_is_visible_only_once_its_source_is(folder):
    nodes = "id,date,x\na,2024-01-01T00:00:05,1\nb,2024-01-01T00:00:01,2\n"
    folder.write({"n.csv": nodes, "e.csv": f"src,dst,ts\na,b,{NEW_YEAR + 3}000\n"})
    report = folder.cut("--edges", "e.csv", "--nodes", "n.csv")
    one, three, five = (1000 * (NEW_YEAR + seconds) for seconds in (1, 3, 5))
    assert folder.edges("time", "own_time") == [(0, 1, five, three), (1, 0, three, three)]
    assert folder.column("time") == [five, one]
    assert list(folder.features()) == ["x"]
    assert report["times"] == {"first": one, "last": five, "per_second": 1000, "label_delay": 0}
    folder.write({"e.csv": "src,dst,ts\na,b,3\n"})
    assert "plain numbers" in folder.refusal("--edges", "e.csv", "--nodes", "n.csv")


def test_labelled_nodes_with_times_are_split_by_time(folder):
    nodes = {"id": range(20), "year": range(2019, 1999, -1), "label": ["p", "q"] * 10}
    folder.write({"n.csv": csv_of(nodes), "e.csv": "src,dst\n0,1\n"})
    words = ["--edges", "e.csv", "--nodes", "n.csv", "--time-column", "year"]
    folder.cut(*words)
    assert list(folder.splits().values()) == ["test"] * 3 + ["valid"] * 3 + ["train"] * 14
    assert folder.edges("time", "own_time") == [(0, 1, 2019, -math.inf), (1, 0, 2018, -math.inf)]
    folder.cut(*words, "--split-at", "2018,2019")
    assert list(folder.splits().values()) == ["test", "valid"] + ["train"] * 18


@pytest.mark.parametrize(
    ("times", "words", "splits"),
    [
        (range(9, -11, -1), [], [2] * 3 + [1] * 3 + [0] * 14),
        ([1] * 6 + [2] * 3 + [3], [], [0] * 6 + [1] * 3 + [2]),
        ([1] * 18 + [2, 3], [], [0] * 18 + [1, 2]),
        (range(4), ["--link-split", "0.5,0.25,0.25"], [0, 0, 1, 2]),
        (range(4), ["--split", "0.25,0.25,0.25"], [0, 1, 2, -1]),
        (range(4), ["--split-at", "1,3"], [0, 1, 1, 2]),
        ([NEW_YEAR - 1, NEW_YEAR], ["--split-at", "2024-01-01,2024-02-01"], [0, 1]),
    ],
)
def test_events_are_split_by_time_and_stay_in_the_graph(folder, times, words, splits):
    report = folder.write(log_of(list(times))).cut("e.csv", *words)
    assert by_row(folder, "split") == splits
    assert {split for *_, back, split in folder.edges("reversed", "split") if back} == {-1}
    assert [report[f"{name}_edges"] for name in ("train", "valid", "test")] == [
        splits.count(split) for split in range(3)
    ]
    assert not list(folder.dataset.glob("part-0/*_links*"))


def test_a_column_that_follows_the_times_gives_the_periods_of_split_at(folder):
    folder.write(log_of([1, 2, 3, 4], split=["train", "train", "valid", "test"])).cut("e.csv")
    given = transform(folder, "edge-split")
    assert folder.cut("e.csv", "--split-at", "3,4")["split_at"] == [3, 4]
    assert transform(folder, "edge-split") == given


def test_events_take_the_split_of_a_column_or_of_files(folder):
    folder.write(log_of([1, 2, 3, 4], split=["train", "", "valid", "test"]))
    assert folder.cut("e.csv")["split_at"] == [3, 4]
    assert by_row(folder, "split") == [0, -1, 1, 2]
    head = "src,dst,time\n"
    folder.write({"e.csv": head + "a,b,1\n", "v.csv": head + "a,b,2\n", "t.csv": head + "b,c,3\n"})
    words = ["--edges", "e.csv", "--valid-edges", "v.csv", "--test-edges", "t.csv"]
    folder.cut(*words)
    assert by_row(folder, "time", "split") == [(1, 0), (2, 1), (3, 2)]
    folder.write({"e.csv": head + "a,b,1\na,b,2\nb,c,3\n"})
    assert "would be trained on" in folder.refusal(*words)


def payments(later):
    """Four to train on, and one more."""
    amount, kind, fee, label = later
    return log_of(
        [1, 2, 3, 4, 5],
        amount=[1, 3, 1, 3, amount],
        kind=["card", "cash", "cash", "card", kind],
        fee=[10, "", 30, 20, fee],
        label=["ok", "ok", "bad", "", label],
        shop_id=range(5),
    )


PAYMENTS = ["--edges", "e.csv", "--edge-label-column", "label", "--split-at", "5,6"]
ROLES = ["--edge-feature-columns", "amount,kind", "--outcome-columns", "fee"]


def test_features_outcomes_and_labels_are_fitted_on_the_training_edges(folder):
    report = folder.write(payments((9, "gift", 20, "odd"))).cut(*PAYMENTS, *ROLES)
    assert report["edge_features"] == ["amount", "kind=card", "kind=cash"]
    assert report["edge_outcomes"] == ["fee", "label=bad", "label=ok"]
    assert report["edge_label_counts"] == {"bad": 1, "odd": 1, "ok": 2}
    assert transform(folder, "edge-features")["values"] == [2, 1, 0, 1, 0, 1]
    fee = 1.5**0.5
    rows = [
        [-1, 1, 0, -fee, 0, 1],
        [1, 0, 1, 0, 0, 1],
        [-1, 0, 1, fee, 1, 0],
        [1, 1, 0, 0, 0, 0],
        [7, 0, 0, 0, 0, 0],
    ]
    before = by_row(folder, "features")
    np.testing.assert_allclose(before, rows, atol=1e-6)
    assert by_row(folder, "label") == [2, 2, 0, -1, 1]
    reverses = sorted(edge[3:] for edge in folder.edges("reversed", "row", "features") if edge[2])
    assert [features for _, features in reverses] == before
    folder.write(payments((-1e6, "cash", 0.5, "ok"))).cut(*PAYMENTS, *ROLES)
    assert by_row(folder, "features")[:4] == before[:4]


def test_other_numbers_of_events_are_outcomes_by_default(folder):
    report = folder.write(payments((9, "gift", 20, "ok"))).cut(*PAYMENTS, "--label-delay", 3)
    assert report["edge_outcomes"] == ["amount", "fee", "label=bad", "label=ok"]
    assert "edge_features" not in report
    assert report["times"]["label_delay"] == 3
    report = folder.write(log_of([NEW_YEAR], weight=[2])).cut("e.csv", "--label-delay", "1.5d")
    assert (report["edge_outcomes"], report["weighted"]) == (["weight"], False)
    assert report["times"]["label_delay"] == 36 * 3600


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--edge-feature-columns", "fee"], "--fill-missing"),
        (["--edge-feature-columns", "label"], "both labels and features"),
        (["--edge-feature-columns", "cost"], 'no column "cost"'),
        (["--time-column", "when"], 'no column "when"'),
        (["--time-column", "none"], "--split-at needs times"),
        (["--time-column", "none", "--outcome-columns", "fee"], "has no times"),
        (["--label-delay", "2d"], "plain numbers"),
        (["--label-delay", "soon"], "no duration"),
        (["--split", "0.5,0.2,0.3"], "give either"),
        (["--repeats", "sum"], "keep or merge"),
        (["--merge-weights", "sum"], "--merge-weights merges"),
    ],
)
def test_options_that_contradict_the_events_are_refused(folder, words, cause):
    assert cause in folder.write(payments((9, "gift", 20, "ok"))).refusal(*PAYMENTS, *words)


def test_a_label_is_neither_guessed_nor_given_away(folder):
    folder.write(log_of(range(40), label=[0, 1] * 20, code=[7, 3] * 20))
    assert "--edge-label-column label" in folder.refusal("e.csv")
    words = ["e.csv", "--edge-label-column", "label"]
    assert "the label over again" in folder.refusal(*words, "--edge-feature-columns", "code")
    assert "these have none" in folder.write(log_of([1])).refusal("e.csv", "--label-delay", 1)


SHOP = """
[nodes.user]
[nodes.item]
[edges.knows]
file = "knows.csv"
source = "user"
target = "user"
[edges.buys]
file = "buys.csv"
source = "user"
target = "item"
edge-feature-columns = "price"
edge-label-column = "stars"
label-kind = "number"
"""


def test_each_type_has_its_own_fields_and_one_is_split(folder):
    buys = "src,dst,time,price,stars\na,x,1,2,1\nb,x,2,4,5\n"
    folder.write({"schema.toml": SHOP, "buys.csv": buys, "knows.csv": "src,dst\na,b\nb,a\na,b\n"})
    folder.cut("--schema", "schema.toml", "--split-at", "3,4")
    always = -math.inf
    assert folder.edges("type", "reversed", "time", "row", "split", "features") == [
        (0, 1, 0, 0, always, 0, -1, [0, 0]),
        (0, 2, 1, 0, 1, 3, 0, [-1, -1]),
        (1, 0, 0, 0, always, 1, -1, [0, 0]),
        (1, 2, 1, 0, 2, 4, 0, [1, 1]),
        (2, 0, 2, 1, 1, 3, -1, [-1, -1]),
        (2, 1, 2, 1, 2, 4, -1, [1, 1]),
    ]
    assert transform(folder, "edge-split", "buys")["values"][:2] == [3, 4]
    assert transform(folder, "edge-outcomes", "buys")["values"] == [3, 2]
    files = {"buys.csv": "src,dst,price,stars\na,x,2,1\n", "knows.csv": "src,dst,time\na,b,1\n"}
    assert "labelled edges have no times" in folder.write(files).refusal("--schema", "schema.toml")


def test_a_dataset_of_events_is_cut_again_as_it_is(folder):
    folder.write(payments((9, "gift", 20, "odd"))).cut(*PAYMENTS, *ROLES, "--parts", 2)
    mqgnn("partition", folder.dataset, "-o", folder.path / "three", "--parts", 3)
    mqgnn("partition", folder.path / "three", "-o", folder.path / "two", "--parts", 2)
    manifest = read_manifest(folder.dataset)
    assert read_manifest(folder.path / "three")["content"] == manifest["content"]
    assert read_manifest(folder.path / "two") == manifest
    folder.write(payments((8, "gift", 20, "odd"))).cut(*PAYMENTS, *ROLES)
    assert read_manifest(folder.dataset)["content"] != manifest["content"]


def test_like_takes_the_scales_the_classes_and_the_clock_of_the_run(folder):
    days = [f"2024-01-{day:02}" for day in range(1, 21)]
    columns = {"amount": [1, 1, 3, 3] * 5, "label": ["ok", "bad"] * 10}
    words = ["--edge-label-column", "label", "--edge-feature-columns", "amount"]
    folder.write(log_of(days, **columns)).cut("e.csv", *words, "--split", "0.6,0.2,0.2")
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--task", "edge", "--steps", 1)
    folder.write(log_of([NEW_YEAR * 1000] * 2, x=[1, 2], label=["ok", "awful"], amount=[2, 12]))
    folder.cut("e.csv", "--like", "run")
    assert by_row(folder, "time", "features", "label") == [
        (NEW_YEAR, [0, 0, 1], 1),
        (NEW_YEAR, [10, 0, 0], 2),
    ]
    folder.write(log_of([NEW_YEAR], label=["ok"]))
    assert '"amount"' in folder.refusal("e.csv", "--like", "run")


def test_like_keeps_a_column_called_time_that_the_model_took_as_a_feature(folder):
    nodes = {"id": range(20), "time": range(20), "label": ["p", "q"] * 10}
    folder.write({"n.csv": csv_of(nodes)} | {"e.csv": "src,dst,date\n0,1,today\n"})
    words = ["--edges", "e.csv", "--nodes", "n.csv"]
    folder.cut(*words, "--time-column", "none")
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    assert not folder.cut(*words, "--like", "run")["timed"]
    assert list(folder.features()) == ["time"]


def test_events_larger_than_the_memory_are_sorted_alike(folder):
    count = 1_000_000
    rng = np.random.default_rng(0)
    ends = rng.integers(0, 1000, (2, count))
    ends[1, ::20] = 7
    features = rng.random((count, 8), np.float32)
    arrays = {"edge_index": ends, "t": rng.integers(0, 10**5, count), "edge_attr": features}
    folder.write({f"in/{name}.npy": array for name, array in arrays.items()})
    folder.cut("in", "--memory", "64M", **capped(96))
    mqgnn("partition", folder.path / "in", "-o", folder.path / "roomy")
    assert read_manifest(folder.dataset)["parts"] == read_manifest(folder.path / "roomy")["parts"]
    rows = read_part(folder.dataset, 0, "edge.column.row")
    assert np.array_equal(read_part(folder.dataset, 0, "edge.column.features"), features[rows])
