import os

import pytest

from support.scripts import results_of


def heap_job():
    import numpy as np

    from mqgnn.heap import Heap, _bytes_in_use

    def kept():
        before = _bytes_in_use("VmRSS")
        np.ones(8 << 20).sum()
        return _bytes_in_use("VmRSS") - before > 32 << 20

    seen, peak = [], _bytes_in_use("VmHWM")
    for budget in (2 * peak, 1 << 50):
        with Heap(True, budget) as heap:
            heap.after_step()
            seen.append(kept())
        seen.append(kept())
    with Heap(True, budget := 4 * _bytes_in_use("VmHWM")) as heap:
        heap.after_step()
        np.ones(budget, np.uint8)
        heap.after_step()
        return [*seen, heap.keeping]


@pytest.mark.parametrize("tuned", [False, True])
def test_freed_memory_is_kept_only_with_room_for_it_and_only_meanwhile(tmp_path, tuned):
    variables = os.environ | ({"MALLOC_ARENA_MAX": "2"} if tuned else {})
    (seen,) = results_of(heap_job, tmp_path, env=variables)
    assert seen == [False, False, not tuned, False, False]
