import shutil
import signal

from support.commands import mqgnn, mqgnn_json, partition, refusal


def test_fetch_copies_what_is_missing_or_damaged_and_nothing_else(datasets, processes, tmp_path):
    fetch = ["fetch", processes.serve_in_halves(datasets[4]), "-o", tmp_path / "copy"]
    assert mqgnn_json(*fetch, "--parts", "1,2")["copied"] == [1, 2]
    (tmp_path / "copy/part-1/edge.slots.npy").write_bytes(b"damaged")
    assert mqgnn_json(*fetch)["copied"] == [0, 1, 3]
    assert mqgnn_json("info", tmp_path / "copy", "--verify") == mqgnn_json("info", datasets[4])
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700
    assert "holds part 4" in refusal(*fetch, "--parts", 4)


def test_a_file_of_several_pieces_arrives_whole(processes, tmp_path):
    mqgnn("generate", "--nodes", 5000, "--features", 1000, "-o", tmp_path / "graph")
    dataset = partition(tmp_path / "graph", tmp_path / "dataset", 1)
    mqgnn("fetch", processes.serve(dataset, 0).address, "-o", tmp_path / "copy")
    name = "part-0/node.column.features.npy"
    assert (tmp_path / "copy" / name).read_bytes() == (dataset / name).read_bytes()


def test_fetch_replaces_nothing_that_is_not_its_own(datasets, processes, tmp_path):
    fetch = ["fetch", processes.serve(datasets[1], 0).address, "-o"]
    assert "another dataset" in refusal(*fetch, shutil.copytree(datasets[3], tmp_path / "other"))
    assert "is not a dataset" in refusal(*fetch, tmp_path)


def test_damage_on_the_server_is_named_and_not_kept(datasets, processes, tmp_path):
    source = shutil.copytree(datasets[1], tmp_path / "source")
    with (source / "part-0/node.column.features.npy").open("r+b") as file:
        file.seek(200)
        file.write(b"flipped")
    server = processes.serve(source, 0, more=["--no-verify"])
    message = refusal("fetch", server.address, "-o", tmp_path / "copy")
    assert "node.column.features.npy of part 0 is damaged on its server" in message
    assert [file.name for file in (tmp_path / "copy").iterdir()] == ["manifest.json"]


def test_several_processes_fetch_into_one_new_folder(datasets, processes, tmp_path):
    servers = processes.serve_in_halves(datasets[4])
    for attempt in range(5):
        fetch = ["fetch", servers, "-o", tmp_path / str(attempt), "--parts"]
        for process in [processes.start(*fetch, f"{part},3") for part in range(3)]:
            assert process.wait(60) == 0, process.messages()
        mqgnn("info", tmp_path / str(attempt), "--verify")
        assert len(list((tmp_path / str(attempt)).iterdir())) == 5


def test_a_server_that_is_down_matters_only_for_its_own_parts(datasets, processes, tmp_path):
    up, down = (processes.serve(datasets[4], parts) for parts in ("0,1", "2,3"))
    down.send_signal(signal.SIGSTOP)
    fetch = ["fetch", f"{up.address},{down.address}", "-o", tmp_path]
    mqgnn(*fetch, "--parts", 1, "--timeout", 10**6)
    assert f"{down.address} did not answer" in refusal(*fetch, "--timeout", 1, status=1)
    mqgnn("info", tmp_path, "--verify", "--parts", 1)
    assert "part-0 is missing; copy it there, or use" in refusal("serve", tmp_path)
