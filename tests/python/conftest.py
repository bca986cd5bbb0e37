import importlib.util

import pytest

# The CUDA toolchain has no PyTorch.
ABSENT = [name for name in ("mqgnn", "torch_geometric") if not importlib.util.find_spec(name)]


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip(f"this Python lacks {ABSENT[0]}; build with `scripts/build --cpu`")


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if ABSENT else None


@pytest.fixture(scope="session")
def graph(datasets):
    import mqgnn

    return mqgnn.Graph(datasets[3])
