"""Graphs larger than --memory, and cutting anew. The benchmarks measure the memory itself."""

import numpy as np
import pytest

from support.commands import capped, mqgnn, mqgnn_json
from support.graphs import community_graph, read_part, write_arrays


def test_features_four_times_the_memory_are_streamed(folder):
    nodes, width = 16_384, 4096
    write_arrays(folder.path / "in", community_graph(nodes))
    features = np.lib.format.open_memmap(
        folder.path / "in/features.npy", "w+", "f4", (nodes, width)
    )
    features[:] = np.arange(nodes)[:, None]
    features.flush()
    folder.cut("in", "--parts", 3, "--memory", "64M", "--no-standardize", **capped(128))
    for part in range(3):
        stored = read_part(folder.dataset, part, "node.column.features")[:, -1]
        np.testing.assert_array_equal(
            stored, read_part(folder.dataset, part, "node.column.ordinal")
        )


def test_a_row_past_four_gibibytes_of_its_file_is_read(folder):
    folder.write({"e.npy": np.zeros((0, 2), int)})
    # A hole in the file stands for an array that comes before ours.
    skipped = 1 << 32
    header = (
        f'{{"pad": {{"dtype": "U8", "shape": [{skipped}], "data_offsets": [0, {skipped}]}},'
        f'"x": {{"dtype": "F32", "shape": [2, 1], "data_offsets": [{skipped}, {skipped + 8}]}}}}'
    ).encode()
    with (folder.path / "x").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.seek(skipped, 1)
        file.write(np.float32([3, 4]).tobytes())
    folder.cut("--edges", "e.npy", "--features", "x:x")
    assert folder.column("features") == [[3], [4]]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (2**31 - 2, "2,147,483,647 nodes needs"),
        (2**31 - 1, "2,147,483,648 nodes needs"),
        (2**32, "4294967296"),
    ],
)
def test_counts_near_two_to_the_31_are_not_wrapped(folder, last, message):
    folder.write({"e.npy": np.array([[0, 0, 0], [1, 1, last]])})
    assert message in folder.refusal("e.npy", "--memory", "1G", **capped(128))


def test_long_ids_larger_than_the_memory_are_spilled_to_the_folder_given(folder):
    nodes, padding = 20_000, "x" * 5000
    with (folder.path / "e.csv").open("w") as file:
        file.write("src,dst\n")
        file.writelines(f"{padding}{n},{padding}{n + 1}\n" for n in range(0, nodes, 2))
    done = folder.cut("e.csv", "--memory", "64M", "--tmp-dir", "spill", runner=mqgnn, **capped(96))
    assert "of temporary space in spill" in done.stderr
    assert not any((folder.path / "spill").iterdir())
    assert folder.column("id") == [f"{padding}{n}" for n in range(nodes)]


def test_the_dataset_depends_on_neither_memory_nor_threads(folder):
    mqgnn("generate", "-o", folder.path / "in", "--nodes", 60_000, "--degree", 40, "--features", 2)
    job = ["in", "--parts", 5, "--method", "hash"]
    small = folder.cut(*job, "--memory", "64M", **capped(96))
    assert small == folder.cut(*job, "--memory", "4G", "--threads", 3)
    job[-1] = "stream"
    assert folder.cut(*job, "--threads", 1) == folder.cut(*job, "--threads", 3)


def test_past_the_memory_of_metis_auto_streams_and_cuts_nearly_as_well(folder):
    mqgnn("generate", "-o", folder.path / "in", "--nodes", 50_000, "--features", 2)
    roomy, tight = (folder.cut("in", "--parts", 4, "--memory", size) for size in ("2G", "80M"))
    assert (roomy["method"], tight["method"]) == ("metis", "stream")
    assert tight["edge_cut"] < 1.2 * roomy["edge_cut"]
    assert tight["train_imbalance"] <= 1.05
    message = folder.refusal("in", "--parts", 4, "--memory", "80M", "--method", "metis")
    assert "--method stream needs less" in message


def test_a_dataset_is_cut_again_without_its_sources(folder):
    files = {
        "schema.toml": "[nodes.a]\nfile='a.csv'\ntext-column='t'\n[nodes.b]\n"
        "[edges.e]\nfile='e.csv'\nsource='a'\ntarget='b'\n[edges.f]\nfile='f.csv'\nsource='a'\ntarget='a'",
        "a.csv": "id,x,t,label\n" + "".join(f"n{n},{n},text {n},{n % 3}\n" for n in range(50)),
        "e.csv": "src,dst,weight\n" + "".join(f"n{n},{n % 7},{n}\n" for n in range(50)),
        "f.csv": "src,dst\nn1,n1\nn1,n2\n",
    }
    job = ["--schema", "schema.toml", "--standardize", "--float16", "--self-loops", "keep"]
    expected = folder.write(files).cut(*job, "--parts", 4)["fingerprint"]
    folder.cut(*job, "--parts", 3, "--method", "hash")
    for name in files:
        (folder.path / name).unlink()
    assert folder.cut("dataset", "--parts", 4)["fingerprint"] == expected
    mqgnn_json("info", folder.dataset, "--verify")
    assert "cut again as it is" in folder.refusal("dataset", "--directed")


@pytest.mark.parametrize("content", ["1\n0\n1\n", "id,part\nc,1\na,1\nb,0\n"])
def test_an_assignment_is_taken_in_order_or_by_id(folder, content):
    folder.write({"e.csv": "src,dst\na,b\nb,c\n", "p": content}).cut("e.csv", "--assignment", "p")
    assert read_part(folder.dataset, 1, "node.column.ordinal").tolist() == [0, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n1\n", "has 2 rows, but there are 3 nodes"),
        ("0\n2\n2\n", "gives part 1 no node"),
        ("id,part\na,0\nz,0\n", 'p:3: node "z" is not in the graph'),
    ],
)
def test_a_bad_assignment_is_refused(folder, content, message):
    folder.write({"e.csv": "src,dst\na,b\nb,c\n", "p": content})
    assert message in folder.refusal("e.csv", "--assignment", "p")
