import csv
import gzip

import numpy as np
import pytest

from support.commands import mqgnn, mqgnn_json, predict, refusal
from support.graphs import read_part, stored_edges

EDGES = "source,target\nann,bo\nbo,cy\ncy,di\n"
NODES = (
    "id,age,city,label,split,score\n"
    "ann,31,Oslo,yes,train,0.5\n"
    "bo,45,Rome,no,train,-1e2\n"
    "cy,27,Lima,yes,valid,2\n"
    "di,52,Pune,,,0\n"
)


@pytest.fixture
def cut(tmp_path):
    """Partitions two tables into tmp_path / "dataset", through `runner`."""

    def run(*options, edges=EDGES, nodes=NODES, runner=mqgnn_json):
        files = []
        for name, text in (("edges", edges), ("nodes", nodes)):
            if text is not None:
                content = text if isinstance(text, bytes) else text.encode()
                (tmp_path / f"{name}.csv").write_bytes(content)
                files += [f"--{name}", f"{name}.csv"]
        output = ["-o", "dataset", "--overwrite", "--no-standardize"]
        return runner("partition", *files, *output, *options, cwd=tmp_path)

    return run


def features(tmp_path):
    return read_part(tmp_path / "dataset", 0, "node.column.features").tolist()


def test_columns_are_found_by_name_and_the_report_says_how(cut, tmp_path):
    report = cut(runner=mqgnn).stderr
    assert features(tmp_path) == [[31, 0.5], [45, -100], [27, 2], [52, 0]]
    assert read_part(tmp_path / "dataset", 0, "node.column.label").tolist() == [1, 0, 1, -1]
    assert stored_edges(tmp_path / "dataset") == [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]
    for fact in ('not used: "city"', "2 (age, score)", "2 (no: 1, yes: 2)", "2 train, 1 valid"):
        assert fact in report


def test_columns_can_be_named_ignored_or_replaced(cut, tmp_path):
    naming = ["--id-column", "Who", "--label-column", "city", "--split-column", "fold"]
    nodes = NODES.replace("id,", "who,", 1).replace("split", "fold")
    edges = EDGES.replace("source,target", "a,b")
    ends = ["--source-column", "b", "--target-column", "a", "--directed"]
    assert cut(*naming, *ends, "--ignore-columns", "age", edges=edges, nodes=nodes)["classes"] == 4
    assert features(tmp_path) == [[0.5], [-100], [2], [0]]
    assert stored_edges(tmp_path / "dataset") == [(1, 0), (2, 1), (3, 2)]
    np.save(tmp_path / "x.npy", np.eye(4))
    cut("--features", "x.npy")
    assert features(tmp_path) == np.eye(4).tolist()
    assert 'no column "kind", which --label-column' in cut("--label-column", "kind", runner=refusal)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("Oslo", "Tromsø").encode("utf-32"),
        lambda text: gzip.compress(text.encode()),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Export of 3 May\n\n" + text.replace("source,target", "SRC,Dst"),
        lambda text: text.replace("source,target", "From,To").replace("label", "Label"),
        lambda text: "\n".join(f'"{row}"'.replace(",", '", "') for row in text.splitlines()),
        lambda text: "".join(f"{i or ''},{row}\n" for i, row in enumerate(text.splitlines())),
    ],
)
def test_tables_as_people_save_them_give_the_same_dataset(cut, change):
    assert cut(edges=change(EDGES), nodes=change(NODES))["fingerprint"] == cut()["fingerprint"]


@pytest.mark.parametrize(
    "ids",
    [
        ["5", "1000000007", "-3", "9223372036854775807"],
        ["9223372036854775808", "18446744073709551615", "18446744073709551614", "1"],
        ["007", "7", "7.0", "+7"],
        ["Zoë", 'a,"b"', " padded ", "two\nlines"],
    ],
)
def test_ids_and_label_names_are_kept_as_written(tmp_path, processes, ids):
    labels = ["ja, bitte", "nein"] * 2
    tables = {
        "nodes": [("id", "label", "split", "x")]
        + [(ids[i], labels[i], "train", i % 2) for i in range(4)],
        "edges": [("src", "dst"), (ids[0], ids[2]), (ids[1], ids[3])],
    }
    for name, rows in tables.items():
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    mqgnn(
        "partition", "--edges", "edges", "--nodes", "nodes", "-o", "d", "--parts", 4, cwd=tmp_path
    )
    mqgnn("train", tmp_path / "d", "-o", tmp_path / "run")
    rows = predict(tmp_path / "run", processes.serve_in_halves(tmp_path / "d"), "--map", "none")
    assert [(row["id"], row["prediction"]) for row in rows] == list(zip(ids, labels, strict=True))


def test_a_last_row_that_may_be_a_total_is_refused(cut):
    nodes = NODES + "Total,155,,,,-97.5\n"
    assert "sums the others" in cut(nodes=nodes, runner=refusal)
    assert cut("--damaged-ids", "keep", nodes=nodes)["nodes"] == 5


def test_edges_alone_are_enough(cut):
    report = cut(nodes=None)
    assert (report["nodes"], report["edges"], report["features"]) == (4, 6, 0)


def test_an_edge_to_an_unknown_node_is_refused_dropped_or_added(cut, tmp_path):
    edges = EDGES + "ann,u17\nu18,u17\n"
    message = cut(edges=edges, runner=refusal)
    assert 'edges.csv:5: node "u17" is not in nodes.csv (2 such edges)' in message
    drop = ["--unknown-nodes", "drop"]
    assert cut(*drop, edges=edges)["fingerprint"] == cut(*drop)["fingerprint"]
    report = cut("--unknown-nodes", "add", edges=edges)
    assert (report["nodes"], report["edges"]) == (6, 10)
    assert features(tmp_path)[3:] == [[52, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (NODES + "bo,1,x,,,1\n" * 2, 'nodes.csv:6: node "bo" is already on line 3 (2 repeated'),
        (NODES.replace("45", "inf"), 'nodes.csv:3: node "bo" has "inf" in column "age"'),
        (NODES.replace("45", ""), 'nodes.csv:3: node "bo" has "" in column "age"'),
        (NODES.replace("45", "forty"), 'node "bo" has "forty" in column "age"'),
        (NODES.replace(",", ";").replace("0.5", "1,250"), "nodes.csv:2: 1,250 may have decimals"),
        (NODES.replace(",", ";").replace("45", "4,5"), 'has "4,5" in column "age"'),
        (NODES.replace("45", '"1,045"'), 'has "1,045" in column "age"'),
        (NODES.replace("no,train", "NaN,train"), 'training node "bo" has no label'),
        (NODES.replace("no,train", "NA,train"), 'training node "bo" has no label'),
        (NODES.replace("yes", "1").replace(",no,", ",01,"), "label 01 is also written 1"),
        (NODES.replace("score", "train_mask"), 'nodes.csv:2: a mask is "0.5"'),
        (NODES.replace("valid", "later"), 'nodes.csv:4: the split is "later"'),
        (NODES.replace("Rome,", ""), "nodes.csv:3: the row has 5 fields"),
        (NODES.replace("id,", "key,", 1), "--id-column"),
        (NODES.replace("ann", "änn").encode("cp1252"), "nodes.csv:2: the line is not valid UTF-8"),
        (NODES.encode("utf-16-le"), "as in --encoding utf-16le"),
        ("", "nodes.csv is empty"),
    ],
)
def test_bad_node_tables_are_refused_with_the_place(cut, nodes, message):
    assert message in cut(nodes=nodes, runner=refusal)


def test_a_named_encoding_and_decimal_mark_settle_what_is_ambiguous(cut):
    nodes = NODES.replace("yes", "sí").replace("0.5", "1.250")
    saved = nodes.replace(",", ";").replace(".", ",").encode("cp1252")
    options = ["--encoding", "windows-1252", "--decimal", "comma"]
    assert cut(*options, nodes=saved)["fingerprint"] == cut(nodes=nodes)["fingerprint"]


def test_a_first_row_that_may_be_a_header_or_an_edge_is_not_guessed(cut):
    edges = "left,right\nann,bo\n"
    assert "could be a header or data" in cut(edges=edges, nodes=None, runner=refusal)
    for header, nodes in (("yes", 2), ("no", 4)):
        assert cut("--header", header, edges=edges, nodes=None)["nodes"] == nodes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_file_is_read_as_people_save_it(cut, tmp_path, encoding):
    text = "# Größe\r\nParts = 2\r\n\r\nignore_columns = ['age']\r\n"
    (tmp_path / "job.toml").write_text(text, encoding=encoding)
    if encoding == "cp1252":
        assert "job.toml:1: the line is not valid UTF-8" in cut(
            "--config", "job.toml", runner=refusal
        )
    else:
        assert cut("--config", "job.toml") == cut("--parts", 2, "--ignore-columns", "age")


def test_formulas_stay_text_in_predictions_and_can_be_joined(cut, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-5", "'=x"]
    nodes = "id,x,label,split\n" + "".join(f"{id},1,+cmd,train\n" for id in ids)
    cut(nodes=nodes, edges="source,target\n=1+1,-5\n")
    run, dataset = tmp_path / "run", tmp_path / "dataset"
    mqgnn("train", dataset, "-o", run, "--steps", 1)
    rows = predict(run, dataset)
    assert [row["id"] for row in rows] == ["'=1+1", "'@SUM(A1)", "-5", "''=x"]
    assert {row["prediction"] for row in rows} == {"'+cmd"}
    (run / "predictions.csv").rename(tmp_path / "earlier.csv")
    assert predict(run, dataset, "--nodes", tmp_path / "earlier.csv") == rows
    assert [row["id"] for row in predict(run, dataset, "--exact-text")] == ids
    log = mqgnn("predict", run, dataset, "-o", tmp_path / "again.csv").stderr
    assert all(words in log for words in ("7 cells", "--exact-text", "parquet"))
