"""A graph of a billion edges, and one that is four times as large as the memory."""

import mmap
import os
import random
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed import PRODUCTS_NODES, scaled_dataset
from benchmarks.workbench import Words, Workbench, figures_of, median, reference_job, run

PAGE = 4096


def billion_edges(bench: Workbench) -> None:
    """It needs about 50 GB of disk, and leaves nothing there."""
    arrays, dataset = bench.work / "billion-arrays", bench.work / "billion"
    began = time.perf_counter()
    shape = ["--shape", "products-like", "--nodes", 35 * PRODUCTS_NODES]
    run("mqgnn", "generate", *shape, "--overwrite", "-o", arrays)
    bench.show("seconds to generate", time.perf_counter() - began)
    cut = figures_of(
        "mqgnn", "partition", arrays, "--parts", 4, "--overwrite", "--json", "-o", dataset
    )
    shutil.rmtree(arrays)
    bench.at_least("stored edges", cut["edges"], 1e9)
    bench.show(
        "seconds to partition", cut["wall_seconds"], f"{cut['edge_cut']:.1%} of the edges cut"
    )
    step = figures_of(*bench.train(dataset, *reference_job("products-like"), "--no-verify"))
    bench.show(
        "seconds per step of the usual job", step["step_seconds"], f"rows {step['layer_rows']}"
    )
    job = figures_of(*bench.train(dataset, "--epochs", 1))
    for phase, seconds in job["seconds"].items():
        bench.show(f"one epoch with default options: seconds to {phase}", seconds)
    bench.show("test accuracy", job["test"], f"peak {job['peak_rss_mib']} MiB")
    shutil.rmtree(dataset)


@contextmanager
def memory_limit(limit: int) -> Iterator[Words]:
    """Words that run a command in a new control group below ours. It limits cached files too."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controller: path for _, controller, path in lines}
    old = "memory" in own
    group = Path("/sys/fs/cgroup" + (f"/memory{own['memory']}" if old else own[""]))
    group /= f"mqgnn-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if old else "memory.max")).write_text(str(limit))
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()


def drop_from_cache(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def random_pages_a_second(file: Path) -> float:
    """The better of 64 threads that read directly, and of asking ahead for batches of pages."""
    pages = random.Random(0).sample(range(file.stat().st_size // PAGE), 64_000)
    direct, cached = os.open(file, os.O_RDONLY | os.O_DIRECT), os.open(file, os.O_RDONLY)

    def read(some: list[int]) -> None:
        aligned = mmap.mmap(-1, PAGE)
        for page in some:
            os.preadv(direct, [aligned], page * PAGE)

    def ask(some: list[int]) -> None:
        for page in some:
            os.posix_fadvise(cached, page * PAGE, PAGE, os.POSIX_FADV_WILLNEED)
        for page in some:
            os.pread(cached, 1, page * PAGE)

    rates = []
    for how, threads in ((read, 64), (ask, 2)):
        drop_from_cache([file])
        began = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(how, (pages[first::64] for first in range(64))))
        rates.append(len(pages) / (time.perf_counter() - began))
    os.close(direct)
    os.close(cached)
    return max(rates)


def beyond_memory(bench: Workbench) -> None:
    """A step needs a page for each list of edges, and the pages of each distinct feature row."""
    dataset = scaled_dataset(bench, 10)
    files = sorted(dataset.glob("part-*/*"), key=lambda file: file.stat().st_size)
    limit = sum(file.stat().st_size for file in files) // 4
    job = bench.train(dataset, "--steps", 23, "--no-eval")
    within = median(bench.alternate({"in memory": job})["in memory"], "step_seconds")
    rate = random_pages_a_second(files[-1])
    bench.show("random pages a second", rate, f"{rate * PAGE / 1e6:.0f} MB/s")
    drop_from_cache(files)
    try:
        with memory_limit(limit) as limited:
            name = f"within {limit >> 20} MiB"
            runs = bench.alternate({name: [*limited, *job]})[name]
    except OSError as error:
        return bench.skip("the job within a limit", f"it needs a control group: {error}")
    first = runs[0]
    pages = first["loaded_rows"] / first["steps"] * (1 + 400 / PAGE) + sum(first["layer_rows"])
    bench.show("seconds that a step's pages need", pages / rate, f"{pages:.0f} pages")
    floor = max(pages / rate, within)
    bench.at_most(
        "a step over that, or over the step in memory", median(runs, "step_seconds") / floor, 2
    )
