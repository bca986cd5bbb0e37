import numpy as np
import pytest

from support.commands import metrics, mqgnn, mqgnn_json, predict, refusal
from support.graphs import community_graph, probabilities_in, write_arrays
from support.inputs import csv_of

TABLES = ["--edges", "e.csv", "--nodes", "n.csv"]
TODAY = {
    "e.csv": "src,dst\na,b\nc,d\nd,d\n",
    "n.csv": "id,x,y,city,label\na,1,5,Lima,p\nb,,5,Rome,q\nc,3,5,Oslo,r\nd,8,5,Rome,q\n",
}
FITTED = ["--fill-missing", "mean", "--standardize", "--categorical-columns", "city"]


@pytest.mark.parametrize(("fill", "value"), [("mean", 4), ("zero", 0)])
def test_gaps_are_filled_and_then_features_are_scaled(folder, fill, value):
    folder.write(TODAY).cut(*TABLES, "--fill-missing", fill, "--no-standardize")
    x = np.array([1, value, 3, 8])
    assert folder.column("features") == [[each, 5] for each in x]
    report = folder.cut(*TABLES, "--fill-missing", fill, *FITTED[2:], "--normalize-rows")
    rows = np.column_stack([(x - x.mean()) / x.std(), np.zeros(4), np.eye(3)[[0, 2, 1, 2]]])
    expected = rows / np.abs(rows).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(folder.column("features"), expected, atol=1e-6)
    kinds = ["categorical-columns city", f"fill-missing {fill}", "standardize", "normalize-rows"]
    assert report["transforms"] == kinds


@pytest.mark.parametrize(("loops", "nodes"), [("drop", []), ("keep", [3]), ("add", [0, 1, 2, 3])])
def test_self_loops_are_dropped_kept_or_added(folder, loops, nodes):
    folder.write(TODAY).cut("e.csv", "--self-loops", loops, "--parts", 2)
    assert [source for source, target in folder.edges() if source == target] == nodes


def test_sixteen_bit_features_train_as_their_rounded_values_do(folder, processes):
    arrays = community_graph(200)
    rounded = arrays["features"].astype(np.float16)
    job = ["-o", folder.path / "run", "--overwrite", "--steps", 4]
    folder.cut(write_arrays(folder.path / "in", arrays | {"features": rounded}), "--parts", 4)
    mqgnn("train", folder.dataset, *job)
    expected = metrics(folder.path / "run", "loss")
    probabilities = probabilities_in(predict(folder.path / "run", folder.dataset))
    folder.cut(write_arrays(folder.path / "in", arrays), "--parts", 4, "--float16")
    assert folder.column("features") == rounded.tolist()
    for graph in ([folder.dataset], [processes.serve_in_halves(folder.dataset), "--map", "none"]):
        mqgnn("train", *graph, *job)
        assert metrics(folder.path / "run", "loss") == pytest.approx(expected, abs=1e-4)
        found = probabilities_in(predict(folder.path / "run", *graph))
        np.testing.assert_allclose(found, probabilities, atol=1e-4)


def test_five_thousand_sixteen_bit_neighbours_are_summed_in_thirty_two(folder, processes):
    """All features are 1, so the hub has a leaf's mean. A sum in 16 bits would stop at 2,048."""
    star = {
        "edge_index": np.stack([np.zeros(5000, int), np.arange(1, 5001)]),
        "features": np.ones((5001, 4), np.float32),
        "labels": np.arange(5001) % 2,
    }
    run, losses = folder.path / "run", []
    job = ["-o", run, "--overwrite", "--fanout", -1, "--dropout", 0, "--steps", 1]
    for node in (0, 2):
        source = write_arrays(folder.path / "in", star | {"train_idx": np.array([node])})
        folder.cut(source, "--parts", 4, "--float16")
        servers = [processes.serve_in_halves(folder.dataset), "--map", "none", "--cache", 0]
        for graph in ([folder.dataset], servers):
            mqgnn("train", *graph, *job)
            losses += metrics(run, "loss")
    assert losses == pytest.approx([losses[-1]] * 4, rel=1e-3)
    found = probabilities_in(predict(run, folder.dataset))
    np.testing.assert_allclose(found[0], found[2], rtol=1e-3)


def test_a_value_past_sixteen_bits_is_refused(folder):
    folder.write(TODAY | {"n.csv": TODAY["n.csv"].replace(",,", ",70000,")})
    assert "node b, column x is 70000; 16 bits" in folder.refusal(
        *TABLES, "--float16", "--no-standardize"
    )


def test_like_prepares_tomorrows_graph_as_the_models_and_predict_refuses_any_other(folder):
    run = folder.path / "run"
    folder.write(TODAY).cut(*TABLES, *FITTED)
    today = folder.column("features")
    mqgnn("train", folder.dataset, "-o", run, "--steps", 2)
    before = predict(run, folder.dataset)
    nodes = "id,City,y,X,new,label\na,Lima,5,1,0,\nb,Rome,5,,0,r\nc,Pune,5,100,0,s\nd,,5,3,0,\n"
    folder.write({"n.csv": nodes})
    assert "not know: City=Pune, new" in folder.log(*TABLES, "--like", run)
    assert folder.column("features")[:2] == today[:2]
    assert folder.column("features")[2][2:] == [0, 0, 0]
    assert folder.column("label") == [-1, 2, 3, -1]
    assert predict(run, folder.dataset)[:2] == before[:2]
    for options, cause in ((FITTED[:2], "with --categorical-columns"), (FITTED, "other values")):
        folder.cut(*TABLES, *options)
        assert cause in refusal("predict", run, folder.dataset, "-o", folder.path / "out.csv")
    assert "cannot go with --like" in folder.refusal(*TABLES, "--like", run, "--standardize")
    folder.write({"n.csv": nodes.replace("Rome", "ROME")})
    assert "knows City=ROME as city=Rome; write it so" in folder.refusal(*TABLES, "--like", run)
    folder.write({"n.csv": nodes.lower().replace("lima", "lim").replace("rome", "rom")})
    assert 'knows no value of the column "city"' in folder.refusal(*TABLES, "--like", run)
    folder.write({"n.csv": nodes.replace(",y,", ",z,")})
    assert 'takes the feature "y"' in folder.refusal(*TABLES, "--like", run)


def test_like_takes_a_new_code_where_letter_case_tells_codes_apart(folder):
    run, nodes = folder.path / "run", TODAY["n.csv"].replace("Lima", "rome")
    folder.write(TODAY | {"n.csv": nodes}).cut(*TABLES, *FITTED)
    mqgnn("train", folder.dataset, "-o", run, "--steps", 2)
    folder.write({"n.csv": nodes.replace("Oslo", "ROME")})
    assert "not know: city=ROME" in folder.log(*TABLES, "--like", run)


def test_like_gives_index_lists_the_models_width(folder):
    files = {"e.csv": "src,dst\na,b\n", "y": "id,label\na,0\nb,1\n", "x": '{"a": [0], "b": [2]}'}
    options = ["e.csv", "--features", "x", "--labels", "y"]
    folder.write(files).cut(*options)
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    for lists in ('{"a": [1]}', '{"a": [1, 7]}'):
        folder.write({"x": lists}).cut(*options, "--like", "run")
        assert folder.column("features") == [[0, 1, 0], [0, 0, 0]]


def test_scales_categories_and_fills_are_fitted_on_the_training_nodes(folder):
    rows = ["a,10,1,Lima,p,train", "b,30,0,Rome,q,train", "c,900,1,Oslo,p,test", "d,,0,Rome,q,test"]
    folder.write(TODAY | {"n.csv": "\n".join(["id,x,flag,city,label,split", *rows])})
    folder.cut(*TABLES, "--categorical-columns", "city", "--fill-missing", "mean")
    bits = {"flag": [1, 0, 1, 0], "city=Lima": [1, 0, 0, 0], "city=Rome": [0, 1, 0, 1]}
    assert folder.features() == {"x": [-1, 1, 88, 0], **bits}


@pytest.mark.parametrize("table", [True, False])
def test_a_column_of_unix_times_does_not_drown_the_others(folder, table):
    arrays = community_graph(600)
    times = np.random.default_rng(1).integers(1.5e9, 1.7e9, 600)
    arrays["features"] = np.column_stack([arrays["features"], times])
    columns = {"id": range(600), **{f"f{i}": each for i, each in enumerate(arrays["features"].T)}}
    folder.write({"x.csv": csv_of(columns)})
    folder.cut(write_arrays(folder.path / "in", arrays), *(["--features", "x.csv"] * table))
    assert mqgnn_json("train", folder.dataset, "-o", folder.path / "run")["test"] > 0.9


def test_like_prepares_each_type_of_a_typed_graph(folder):
    schema = """
        nodes.user.file = "users.csv"
        nodes.item = {file = "items.csv", categorical-columns = "kind"}
        edges.buys = {file = "buys.csv", source = "user", target = "item"}
    """
    today = {
        "users.csv": "id,age,label\na,20,p\nb,40,q\n",
        "items.csv": "id,price,kind\nx,1,food\ny,5,toy\n",
        "buys.csv": "src,dst\na,x\nb,y\n",
    }
    run = folder.path / "run"
    folder.write(today | {"schema.toml": schema}).cut("--schema", "schema.toml")
    mqgnn("train", folder.dataset, "-o", run, "--steps", 2)
    before = predict(run, folder.dataset)
    more = {"users.csv": "c,90,\n", "items.csv": "z,9,book\n", "buys.csv": "c,z\n"}
    folder.write({name: today[name] + more[name] for name in today})
    folder.cut("--schema", "schema.toml", "--like", run)
    assert folder.column("user.features") == [[-1], [1], [6]]
    assert folder.column("item.features") == [[-1, 1, 0], [1, 0, 1], [3, 0, 0]]
    assert predict(run, folder.dataset)[:2] == before


def test_like_repeats_the_options_that_name_columns(folder):
    edges = "note,to_who,from_who\nx,b,a\n"
    folder.write({"e.csv": edges, "n.csv": "who,x,secret,tier\na,1,7,p\nb,3,9,q\nc,2,8,-\n"})
    named = ["--id-column", "who", "--label-column", "tier", "--ignore-columns", "secret"]
    ends = ["--source-column", "from_who", "--target-column", "to_who", "--directed"]
    first = folder.cut(*TABLES, *named, *ends, "--no-label=-", "--seed", 3)
    mqgnn("train", folder.dataset, "-o", folder.path / "run", "--steps", 1)
    assert folder.cut(*TABLES, "--like", "run")["fingerprint"] == first["fingerprint"]
