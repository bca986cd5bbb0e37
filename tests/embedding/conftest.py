import pytest

from support.commands import partition
from support.shops import write_shop


@pytest.fixture(scope="session")
def shops(tmp_path_factory):
    """A shop of 120 users and 90 items, with held-out clicks, in 1 and 4 parts."""
    folder = tmp_path_factory.mktemp("shops")
    files = write_shop(folder / "files")
    held = ["--link-split", "0.8,0.1,0.1", "--link-type", "u2click2i"]
    return {parts: partition(files, folder / str(parts), parts, *held) for parts in (1, 4)}
