import os
import signal
from contextlib import ExitStack

import pytest

from benchmarks.hosts import Hosts, NoHostsError
from support.commands import Processes, partition
from support.graphs import community_graph, write_arrays
from support.inputs import Folder


@pytest.fixture(scope="session", autouse=True)
def hidden_gpus():
    """Only the tests that ask support.gpus for them see this machine's GPUs."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def interruptible_children():
    """A shell's background jobs ignore SIGINT, and would pass that on to the programs we start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def whole_lines():
    """Without a buffer, Python prints word by word, and the ranks' lines run together."""
    os.environ.pop("PYTHONUNBUFFERED", None)


@pytest.fixture
def processes():
    with Processes() as started:
        yield started


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def hosts(tmp_path):
    """Three, as namespaces with their own networks and folders."""
    with ExitStack() as stack:
        try:
            yield Hosts(stack, 3, tmp_path)
        except NoHostsError as error:
            pytest.skip(str(error))


@pytest.fixture(scope="session")
def arrays(tmp_path_factory):
    """An ordinary graph of 600 nodes, as a folder of arrays."""
    return write_arrays(tmp_path_factory.mktemp("arrays"), community_graph(600))


@pytest.fixture(scope="session")
def datasets(arrays, tmp_path_factory):
    """That graph in 1, 3 and 4 parts."""
    folder = tmp_path_factory.mktemp("datasets")
    return {parts: partition(arrays, folder / str(parts), parts) for parts in (1, 3, 4)}
