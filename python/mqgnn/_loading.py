"""Loads the extension, and with it MPI."""

import importlib
import os


def _load() -> None:
    # MPI links UCX, which spends 0.4 s of its loading on hooks that only a network needs.
    get = os.environ.get
    one_host = get("OMPI_COMM_WORLD_SIZE") == get("OMPI_COMM_WORLD_LOCAL_SIZE")
    other_launcher = not get("OMPI_COMM_WORLD_SIZE") and (get("PMIX_RANK") or get("PMI_RANK"))
    hookless = one_host and not (other_launcher or get("OMPI_MCA_pml") or get("UCX_MEM_EVENTS"))
    os.environ.setdefault("UCX_LOG_FILE", "stderr")
    if hookless:
        os.environ["UCX_MEM_EVENTS"] = "no"
    try:
        importlib.import_module("mqgnn._core")
    except ImportError as error:
        raise ImportError(
            f"mqgnn cannot load its extension: {error}. It needs the libraries that it was built "
            "with, where they were then; see Installing in docs/python.md"
        ) from error
    finally:
        if hookless:
            del os.environ["UCX_MEM_EVENTS"]


_load()
