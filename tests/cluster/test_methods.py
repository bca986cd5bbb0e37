"""Samplers, models and tasks: the same on any cluster, and refused where they make no sense."""

import numpy as np
import pytest

from support.commands import (
    Processes,
    metrics,
    mqgnn,
    mqgnn_json,
    partition,
    predict,
    refusal,
)
from support.graphs import community_graph, read_part, read_weights, write_arrays
from support.tasks import many_graphs, shop_graph, with_labels
from support.tiers import slow

JOB = ["--sync", "lockstep", "--hidden", 16, "--batch-size", 32, "--steps", 12, "--threads", 1]
FANOUT = ["--fanout", "4,3"]
LINKS = ["--link-split", "0.8,0.1,0.1"]


class Inputs:
    """Each kind of dataset in 1 part, and in 4 behind two servers; made when first asked for."""

    def __init__(self, folder, processes):
        self.folder, self.processes, self.made = folder, processes, {}

    def write(self, kind, source):
        if kind.startswith("typed"):
            shop_graph(source, 600, 40)
            return [*LINKS, "--link-type", "buys"] if kind == "typed links" else []
        arrays = community_graph(300)
        if kind in ("several", "number"):
            arrays = with_labels(kind, 300)
        if kind == "weighted":
            arrays["edge_weight"] = np.arange(arrays["edge_index"].shape[1]) % 4
        if kind == "bare":
            del arrays["features"]
        write_arrays(source, many_graphs(100) if kind == "graphs" else arrays)
        return {
            "links": LINKS,
            "directed links": [*LINKS, "--directed"],
            "packed": ["--binary"],
            "weighted": ["--merge-weights", "max"],
        }.get(kind, [])

    def __call__(self, kind):
        if kind not in self.made:
            folder = self.folder / kind
            options = self.write(kind, folder / "in")
            one, four = (partition(folder / "in", folder / str(n), n, *options) for n in (1, 4))
            self.made[kind] = one, self.processes.serve_in_halves(four)
        return self.made[kind]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with Processes() as processes:
        yield Inputs(tmp_path_factory.mktemp("inputs"), processes)


def train(graph, run, *options, ranks=None):
    return mqgnn_json("train", graph, "-o", run, *JOB, *options, ranks=ranks)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        slow("plain", "--sampler gns --gns-share 0.2 --cache 0"),
        ("plain", "--sampler gns --gns-share 0.2 --model gcn --reuse-epochs 2"),
        ("plain", "--sampler labor --optimizer adamw --schedule cosine --warmup 3"),
        ("weighted", "--by-weight --optimizer sgd --clip 0.1 --lr 0.5"),
        ("plain", "--model sage-max --class-weights balanced --metric macro-f1"),
        ("plain", "--model gin --residual --layer-norm --metric ap"),
        slow("plain", "--model gat --sampler labor"),
        ("plain", "--model gatv2 --sampler gns --gns-share 0.2"),
        ("plain", "--model transformer --metric auc"),
        slow("plain", "--binary"),
        ("packed", "--binary"),
        slow("bare", ""),
        slow("several", ""),
        slow("number", ""),
        ("graphs", "--task graph --model gin"),
        ("links", "--task link --model gcn --negatives 3"),
        ("directed links", "--task link --decoder mlp --metric mrr --eval-negatives 9"),
        ("typed", "--model rgcn --edge-fanout follows=0,1;rev_buys=2,-1"),
        slow("typed", "--model transformer --sampler labor"),
        ("typed links", "--task link --metric hits@5 --eval-negatives 9"),
    ],
)
def test_one_rank_and_three_behind_servers_give_the_same_run(inputs, tmp_path, kind, options):
    one, servers = inputs(kind)
    job = [*FANOUT, *options.split()]
    alone = train(one, tmp_path / "one", *job, "--queue-depth", 0)
    many = train(servers, tmp_path / "many", *job, "--map", "none", ranks=3)
    assert many["remote_bytes"] > 0
    losses = [metrics(tmp_path / name, "loss") for name in ("one", "many")]
    assert len(losses[0]) == 12
    np.testing.assert_allclose(*losses, rtol=1e-4)
    for split in ("valid", "test"):
        assert many[split] == pytest.approx(alone[split], rel=2e-3)


def test_each_sampler_draws_other_batches(inputs, tmp_path):
    variants = ["--by-weight", *(f"--sampler {name}" for name in ("neighbor", "gns", "labor"))]
    losses = set()
    for number, options in enumerate(variants):
        train(inputs("weighted")[0], tmp_path / str(number), *FANOUT, *options.split())
        losses.add(metrics(tmp_path / str(number), "loss")[0])
    assert len(losses) == len(variants)


@pytest.mark.parametrize("sampler", ["fastgcn", "ladies --flat --debias"])
def test_layer_wise_samplers_learn_through_servers(inputs, tmp_path, sampler):
    job = ["--sampler", *sampler.split(), "--layers", 3, "--layer-size", 80, "--map", "none"]
    summary = mqgnn_json(
        "train",
        inputs("plain")[1],
        "-o",
        tmp_path,
        *job,
        "--batch-size",
        32,
        "--epochs",
        12,
        ranks=2,
    )
    assert summary["layer_rows"][:2] == pytest.approx([160, 160], rel=0.1)
    assert summary["test"] > 0.85
    assert (
        mqgnn_json("train", "--config", tmp_path / "config.toml", "--resume")["test"]
        == summary["test"]
    )


def test_reused_samples_save_requests_and_do_not_depend_on_the_budget(inputs, tmp_path):
    job = [*FANOUT, "--map", "none", "--reuse-epochs", 2, "--lr", 0, "--dropout", 0]
    kept, drawn = (
        train(inputs("plain")[1], tmp_path / size, *job, "--reuse-memory", size, "--queue-depth", 0)
        for size in ("1M", "0")
    )
    losses = metrics(tmp_path / "1M", "loss")
    assert losses == metrics(tmp_path / "0", "loss")
    assert losses[:5] == losses[5:10]
    assert losses[:2] != losses[10:]
    assert kept["remote_bytes"] < 0.7 * drawn["remote_bytes"]


def test_gns_fetches_its_cached_rows_once_an_epoch(inputs, tmp_path):
    job = [*FANOUT, "--map", "none", "--cache", 0, "--server-sums", "off", "--sampler", "gns"]
    summary = train(inputs("plain")[1], tmp_path, *job, "--gns-share", 0.3)
    assert summary["cache_hit_rate"] > 0.4


def test_packed_features_give_the_model_of_floats_in_fewer_bytes(processes, tmp_path):
    arrays = community_graph(300)
    arrays["features"] = np.tile(arrays["features"], 51)[:, :602] * 3 + 100
    source = write_arrays(tmp_path / "in", arrays)
    sent = {}
    for name, options in {"floats": [], "bits": ["--binary"]}.items():
        servers = processes.serve_in_halves(partition(source, tmp_path / name, 4, *options))
        job = [*FANOUT, "--binary", "--map", "none", "--cache", 0]
        sent[name] = train(servers, tmp_path / f"{name}-run", *job)["remote_bytes"]
    stored = [read_part(tmp_path / name, 0, "node.column.features").nbytes for name in sent]
    assert stored[0] > 30 * stored[1]
    assert sent["floats"] > 15 * sent["bits"]
    np.testing.assert_allclose(
        *(metrics(tmp_path / f"{name}-run", "loss")[:3] for name in sent), rtol=1e-3
    )
    newer = partition(source, tmp_path / "newer", 2, "--like", tmp_path / "bits-run")
    assert predict(tmp_path / "bits-run", newer) == predict(
        tmp_path / "bits-run", tmp_path / "bits"
    )


def test_embeddings_follow_ids_into_a_newer_graph(folder):
    edges = [f"n{i},n{(i + step) % 30}" for i in range(30) for step in (2, 4)]
    labels = "id,label\n" + "".join(f"n{i},{i % 2}\n" for i in range(30))
    run, tuned = folder.path / "run", folder.path / "tuned"
    folder.write({"e.csv": "\n".join(["src,dst", *edges]), "l.csv": labels})
    folder.cut("--edges", "e.csv", "--labels", "l.csv")
    train(folder.dataset, run)
    before = {row["id"]: float(row["score"]) for row in predict(run, folder.dataset)}
    folder.write({"e.csv": "\n".join(["src,dst", "new,newer", *reversed(edges)])})
    folder.cut("--edges", "e.csv", "--labels", "l.csv", "--parts", 3)
    after = {row["id"]: float(row["score"]) for row in predict(run, folder.dataset)}
    assert list(after)[:3] == ["new", "newer", "n29"]
    assert {id: after[id] for id in before} == pytest.approx(before, abs=1e-5)
    log = mqgnn("train", folder.dataset, "-o", tuned, *JOB, "--init-from", run, "--lr", 0).stderr
    assert "gave 2 new nodes the mean" in log
    old, new = (read_weights(each)["input.embeddings"] for each in (run, tuned))
    np.testing.assert_allclose(new[:2], [old.mean(0)] * 2, atol=1e-6)


@pytest.mark.slow
def test_three_users_among_a_thousand_items_with_the_same_ids(folder):
    buys = "".join(f"{item % 3},{item}\n" for item in range(1000))
    schema = """
        nodes.user.file = "users.csv"
        nodes.item.file = "items.csv"
        nodes.ghost.count = 0
        edges.buys = {file = "buys.csv", source = "user", target = "item"}
    """
    items = "".join(f"{item},{item % 3}\n" for item in range(1000))
    users = "id,label,split,x\n0,a,train,-1\n1,b,train,0\n2,c,train,1\n"
    files = {"buys.csv": "src,dst\n" + buys, "items.csv": "id,label\n" + items, "users.csv": users}
    folder.write(files | {"schema.toml": schema})
    losses = []
    for parts, ranks in ((1, None), (4, 2)):
        folder.cut("--schema", "schema.toml", "--parts", parts)
        run = folder.path / str(parts)
        mqgnn(
            "train",
            folder.dataset,
            "-o",
            run,
            "--target-type",
            "user",
            "--sync",
            "lockstep",
            "--steps",
            20,
            ranks=ranks,
        )
        losses.append(metrics(run, "loss"))
        assert [(row["id"], row["prediction"]) for row in predict(run, folder.dataset)] == list(
            zip("012", "abc", strict=True)
        )
    np.testing.assert_allclose(*losses, rtol=1e-3, atol=1e-6)
    job = ["train", folder.dataset, "-o", folder.path / "items"]
    assert "pick one of user, item with --target-type" in refusal(*job)
    assert mqgnn_json(*job, "--target-type", "item", "--steps", 30, ranks=2)["test"] == 1
    rows = predict(folder.path / "items", folder.dataset)
    assert [(int(row["id"]), int(row["prediction"])) for row in rows] == [
        (item, item % 3) for item in range(1000)
    ]


@pytest.mark.parametrize("model", ["sage", "rgcn"])
def test_relations_to_types_of_no_member_and_of_one_give_the_losses_of_one_part(folder, model):
    shop_graph(folder.path, 60, 20)
    ghosts = '[nodes.ghost]\ncount = 0\n[edges.haunts]\nfile = "haunts.npy"\n'
    schema = (folder.path / "schema.toml").read_text() + ghosts
    schema += 'source = "ghost"\ntarget = "user"\n'
    folder.write({"schema.toml": schema, "haunts.npy": np.zeros((2, 0), int)})
    for parts, ranks in ((1, None), (4, 2)):
        assert "haunts" in folder.cut("--schema", "schema.toml", "--parts", parts)["edge_types"]
        train(folder.dataset, folder.path / str(parts), *FANOUT, "--model", model, ranks=ranks)
    one, four = (metrics(folder.path / name, "loss") for name in "14")
    assert len(one) == 12
    np.testing.assert_allclose(four, one, rtol=1e-4)


def test_edge_types_within_one_type_of_node_get_layers_of_their_own(folder):
    schema = """
        nodes.n.file = "n.csv"
        edges.likes = {file = "e.csv", source = "n", target = "n"}
        edges.hates = {file = "e.csv", source = "n", target = "n"}
    """
    nodes = "id,label,split,x\na,p,train,1\nb,q,train,2\n"
    folder.write({"schema.toml": schema, "n.csv": nodes, "e.csv": "src,dst\na,b\n"})
    folder.cut("--schema", "schema.toml", "--parts", 1)
    train(folder.dataset, folder.path / "run")
    assert {"layers.0.likes.weight", "layers.0.hates.weight"} < set(
        read_weights(folder.path / "run")
    )


def test_rare_positives_get_a_metric_that_always_no_does_not_win(tmp_path):
    arrays = community_graph(2000)
    arrays["labels"] = (np.arange(2000) % 100 == 0).astype(int)
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "set", 1)
    job = ["train", dataset, "-o", tmp_path / "run", "--steps", 5, "--resume"]
    assert mqgnn_json(*job)["metric"] == "auc"
    assert "--metric auc, which picked its best model" in refusal(*job, "--metric", "accuracy")


@pytest.mark.parametrize(
    ("kind", "options", "metric", "bounds"),
    [
        ("several", "", "micro-f1", (0.85, 1)),
        ("number", "", "rmse", (1, 700)),
        ("number", "--model gin", "rmse", (1, 700)),
        ("graphs", "--task graph", "accuracy", (0.8, 1)),
        ("links", "--task link --epochs 5", "auc", (0.7, 1)),
        ("typed", "", "accuracy", (0.7, 1)),
    ],
)
def test_each_task_is_learned_with_its_defaults(inputs, tmp_path, kind, options, metric, bounds):
    summary = mqgnn_json(
        "train", inputs(kind)[0], "-o", tmp_path, "--batch-size", 64, *options.split()
    )
    assert summary["metric"] == metric
    assert bounds[0] <= summary["test"] <= bounds[1]


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("plain", "--sampler ladies --model gat", "it needs --model gcn"),
        ("plain", "--sampler fastgcn --fanout 5,5", "takes --layers and --layer-size"),
        ("plain", "--debias", "are for the samplers fastgcn and ladies"),
        ("plain", "--layers 3 --fanout 5,5", "--layers is 3, but --fanout has 2"),
        ("plain", "--by-weight", "the dataset has none"),
        ("weighted", "--by-weight --sampler labor", "probabilities of its own"),
        ("plain", "--strategy full --server-sums off", "is for sampled batches"),
        ("plain", "--strategy split --queue-depth 9", "is at most 8"),
        ("plain", "--heads 2", "is for attention"),
        ("plain", "--model gat --heads 5", "--heads must divide it"),
        ("plain", "--model gat --binary", "is a form of gcn"),
        ("plain", "--binary --precision bf16", "nothing for --precision bf16 to round"),
        ("plain", "--model rgcn", "the dataset has no types"),
        ("plain", "--task link", "partition it with --link-split"),
        ("plain", "--task graph", "each with its graph"),
        ("plain", "--metric mrr", "needs --task link"),
        ("plain", "--metric hits@0", "such as recall@20"),
        ("plain", "--class-weights 1,2", "each of the 4 classes"),
        ("number", "--metric accuracy", "use rmse"),
        ("several", "--class-weights balanced", "needs one class"),
        ("links", "--task link --eval-negatives 100000 --memory 1G", "lower --eval-negatives"),
        ("links", "--task link --metric hits@10 --eval-negatives 5", "is always 1 among 5"),
        ("plain", "--residual --fanout 5", "are for hidden layers"),
        ("plain", "--sampler labor --fanout -1,-1", "has nothing to choose"),
        ("typed", "--edge-fanout buys=1;buys=2", "buys is named twice"),
        ("packed", "", "only a model with --binary"),
        ("bare", "--binary", "the dataset has none"),
        ("typed", "--model gcn", "use sage or rgcn"),
        ("typed", "--edge-fanout likes=1,1", "it has buys, rev_buys"),
        ("typed", "--target-type item", "type item have no labels"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(inputs, tmp_path, kind, options, reason):
    assert reason in refusal("train", inputs(kind)[0], "-o", tmp_path / "run", *options.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("trained", "other"), [("typed", "plain"), ("plain", "typed")])
def test_a_model_names_the_types_that_another_graph_lacks(inputs, tmp_path, trained, other):
    mqgnn("train", inputs(trained)[0], "-o", tmp_path / "run", "--steps", 1, "--hidden", 4)
    message = refusal("predict", tmp_path / "run", inputs(other)[0], "-o", tmp_path / "out.csv")
    assert "no types" in message and "edges rev_buys" in message
