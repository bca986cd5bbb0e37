import pytest

from support.commands import mqgnn


@pytest.fixture(scope="session")
def run(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    mqgnn("train", datasets[1], "-o", folder, "--steps", 10, "--hidden", 32)
    return folder
