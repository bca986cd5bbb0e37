import re
import resource
import signal

import pytest

from support.commands import metrics, mqgnn, mqgnn_json, partition, refusal, wait_until

COMMANDS = [
    "generate",
    "partition",
    "info",
    "serve",
    "train",
    "predict",
    "launch",
    "keygen",
    "fetch",
    "download",
    "embed",
    "serve-model",
    "doctor",
    "completion",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_a_version_and_strict_options(command, tmp_path):
    assert f"\n  {command} " in mqgnn("--help").stdout
    assert re.search(rf"Examples:\n  mqgnn {command}\s", mqgnn(command, "--help").stdout)
    assert re.fullmatch(r"mqgnn \d+\.\d+\.\d+\n", mqgnn(command, "--version").stdout)
    assert "--frobnicate" in refusal(command, "--frobnicate")
    (tmp_path / "c.toml").write_text("\nfrobnicate = 1\n")
    assert 'c.toml:2: unknown key "frobnicate"' in refusal(command, "--config", tmp_path / "c.toml")


def test_an_unknown_or_missing_command_is_bad_usage():
    assert '"fly" is not a command' in refusal("fly")
    assert "a command is missing" in refusal()


def test_the_command_line_wins_over_the_config(datasets, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text("steps = 9\nbatch_size = 10\nfanout = [2, 2, 2]\nno-eval = true\n")
    job = ["train", datasets[1], "-o", tmp_path / "run", "--steps", 2, "--config", config]
    summary = mqgnn_json(*job)
    assert (summary["steps"], summary["layer_rows"][2], summary["valid"]) == (2, 10, None)
    config.write_text('lr = "fast"\n')
    assert 'c.toml:1: lr is "fast"; expected a number' in refusal(*job)
    config.write_text("steps = \n")
    assert "c.toml:1: " in refusal(*job)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--batch-size", 0], '--batch-size is "0"'),
        (["--dropout", 1], '--dropout is "1"'),
        (["--fanout", "5,x"], '--fanout is "5,x"'),
        (
            ["--model", "mlp"],
            "expected sage or sage-max or gcn or gin or rgcn or gat or gatv2 or transformer",
        ),
        (["--device", "cuda"], "--device cuda: no usable GPU: "),
        (["--eval-fanout", 5], "the model has 2 layers"),
        (["--sync", "lockstep", "--staleness", 2], "staleness of 0"),
    ],
)
def test_bad_training_options_are_named(datasets, tmp_path, options, message):
    assert message in refusal("train", datasets[1], "-o", tmp_path, *options)


def test_bad_usage_is_reported_once_per_job(datasets, tmp_path):
    assert "--lr" in refusal("train", datasets[1], "-o", tmp_path, "--lr", -1, ranks=3)


def test_results_are_replaced_only_with_overwrite(tmp_path):
    for command in (
        ["generate", "--nodes", 50, "-o", "arrays"],
        ["partition", "arrays", "-o", "dataset/"],
        ["train", "dataset", "--steps", 2, "-o", "run"],
        ["predict", "run", "dataset", "-o", "p.csv"],
    ):
        mqgnn(*command, cwd=tmp_path)
        assert "--overwrite" in refusal(*command, cwd=tmp_path)
        mqgnn(*command, "--overwrite", cwd=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"arrays", "dataset", "run", "p.csv"}
    assert len(metrics(tmp_path / "run", "loss")) == 2


def test_overwrite_never_replaces_another_tools_folder(arrays, datasets, tmp_path):
    theirs = {"config.toml", "metrics.jsonl", "manifest.json", "features.npy"}
    for name in theirs:
        (tmp_path / name).write_text("years of work")
    for command in (["generate"], ["partition", arrays], ["train", datasets[1]]):
        assert "exists and is not a" in refusal(*command, "-o", tmp_path, "--overwrite")
    assert {path.name for path in tmp_path.iterdir()} == theirs


@pytest.mark.parametrize("place", ["notes.txt", "part-0/notes.txt"])
def test_overwrite_never_deletes_a_file_that_the_user_added(arrays, tmp_path, place):
    partition(arrays, tmp_path, 2)
    (tmp_path / place).write_text("mine")
    message = refusal("partition", arrays, "-o", tmp_path, "--overwrite")
    assert f"would also delete {tmp_path / place}" in message
    assert (tmp_path / place).read_text() == "mine"


def test_a_folder_that_appears_during_the_work_is_not_replaced(processes, tmp_path):
    mqgnn("generate", "-o", tmp_path / "in", "--nodes", 200_000, "--features", 1)
    job = processes.start("partition", tmp_path / "in", "-o", tmp_path / "out", "--parts", 4)
    wait_until(lambda: "cutting into" in job.messages())
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.tex").write_text("years of work")
    assert job.wait(120) == 2
    assert (tmp_path / "out" / "thesis.tex").exists()


@pytest.mark.faults
def test_a_failed_write_leaves_the_earlier_dataset_whole(arrays, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    dataset = partition(arrays, tmp_path / "dataset", 3)
    job = ["partition", arrays, "-o", dataset, "--overwrite"]
    assert "cannot write" in refusal(*job, status=1, preexec_fn=limit_file_size)
    assert mqgnn_json("info", dataset, "--verify")["parts"] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["dataset"]


def test_help_has_the_usual_options_first_and_the_benchmarks_only_on_request():
    short, whole = (
        re.findall(r"^ {1,12}(?:-\w, +)?(--[\w-]+)", mqgnn("train", flag).stdout, re.MULTILINE)
        for flag in ("--help", "--help-all")
    )
    assert {"--model", "--fanout", "--output", "--epochs"} <= set(short[:14])
    assert set(short) < set(whole)
    assert len(whole) == len(set(whole))
