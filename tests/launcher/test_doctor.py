import os

from support.commands import mqgnn, mqgnn_json, refusal


def test_the_doctor_describes_and_checks_a_machine_without_a_gpu():
    core = min(os.sched_getaffinity(0))
    text = mqgnn("doctor", preexec_fn=lambda: os.sched_setaffinity(0, {core})).stdout
    for expected in ("LibTorch: 2.", f"cores {core}, 1 thread", "rank 0: none: ", "chains: ok"):
        assert expected in text
    assert text.endswith("all checks passed\n")


def test_under_mpirun_it_reports_once_and_checks_the_collectives():
    report = mqgnn_json("doctor", ranks=3)
    assert list(report["ranks"]) == ["rank 0", "rank 1", "rank 2"]
    assert report["checks"]["MPI all-to-all"] == "ok"
    assert "4 MiB" in report["links"]["MPI"]


def test_it_does_not_pass_a_machine_whose_gpu_was_asked_for_and_is_missing():
    assert "no usable GPU" in refusal("doctor", "--device", "cuda", "--json")
