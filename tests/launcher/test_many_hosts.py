"""`mqgnn launch` on three hosts, which are namespaces with their own networks and folders."""

import json
import shutil
import subprocess
import sys

import pytest

from benchmarks.hosts import NoHostsError
from benchmarks.outage import deal_out, survive_outage
from support.commands import (
    PATIENCE,
    descendants,
    error_in,
    is_running,
    mqgnn,
    wait_for_steps,
    wait_until,
)

JOB = ["--batch-size", 32, "--hidden", 16, "--fanout", "4,3"]


def launch(hosts, *words, status=0):
    done = subprocess.run(hosts.launch(*words), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.slow
def test_a_job_survives_a_link_that_is_cut_for_less_than_the_time_out(datasets, tmp_path):
    try:
        assert "losses are right" in survive_outage(datasets[3], tmp_path, 7, 10)
    except NoHostsError as error:
        pytest.skip(str(error))


@pytest.mark.slow
def test_a_host_that_stays_away_ends_the_job(datasets, hosts, processes):
    job = ["train", deal_out(datasets[3], hosts), "-o", hosts.local / "run", *JOB]
    launcher = processes.run(*hosts.launch(*job, "--steps", 10**9, "--no-eval", "--timeout", 2))
    wait_for_steps(hosts.work / "host0/run")
    children = descendants(launcher.pid)
    hosts.order("cut 2")
    assert launcher.wait(90) == 1
    wait_until(lambda: not any(map(is_running, children)))
    assert any(name in launcher.messages() for name in ("tcp://10.77.0.3:", "rank 2 on host2"))


@pytest.mark.faults
def test_all_traffic_takes_the_named_interface(datasets, hosts):
    job = ["train", deal_out(datasets[3], hosts), "-o", hosts.local / "run", *JOB, "--steps", 3]
    summary = json.loads(launch(hosts, "--interface", "spare", "--json", *job).stdout)
    carried = hosts.order("count")
    assert summary["ranks"] == 3
    assert carried["spare"] > summary["remote_bytes"] > 0
    assert carried["link"] == 0


def test_hosts_get_just_their_parts_and_predict_needs_no_shared_folder(datasets, hosts):
    dataset = hosts.local / "dataset"
    shutil.copytree(datasets[4], hosts.work / "host0/dataset")
    run, sending = hosts.local / "run", ["--send-parts", hosts.local / "sent"]
    done = launch(hosts, *sending, "train", dataset, "-o", run, *JOB, "--steps", 3)
    assert done.stderr.count(", encrypted") == 4
    sent = [
        sorted(part.name for part in hosts.work.glob(f"{host}/sent/part-*")) for host in hosts.names
    ]
    assert sent[0] == [] and len(sent[1]) + len(sent[2]) < 4 and sent[2][-1] == "part-3"
    assert (hosts.work / "host2/sent").stat().st_mode & 0o77 == 0
    assert not list(hosts.work.glob("tmp*/mqgnn-*"))

    (hosts.work / "host0/ids.txt").write_text("5\n599\n")
    wanted = ["--nodes", hosts.local / "ids.txt", "-o", hosts.local / "p.csv"]
    done = launch(hosts, *sending, "predict", run, dataset, *wanted)
    assert done.stderr.count("already has") == 2
    here = ["--nodes", hosts.work / "host0/ids.txt", "-o", hosts.work / "p.csv"]
    mqgnn("predict", hosts.work / "host0/run", datasets[4], *here)
    assert (hosts.work / "host0/p.csv").read_text() == (hosts.work / "p.csv").read_text()


def test_arguments_arrive_unchanged_on_every_host(hosts):
    words = ["a b", "", ":", "--mca", "-np", "$HOME;`id`|&*", 'it\'s "q"', "x\ny", "\\", "é", '"']
    program = (
        "import sys, socket; print(ascii((socket.gethostname(), sys.argv[1:])) + '\\n', end='')"
    )
    done = launch(hosts, "--servers", 0, "--", sys.executable, "-c", program, *words)
    assert sorted(done.stdout.splitlines()) == [ascii((name, words)) for name in hosts.names]


def test_what_is_wrong_with_a_host_is_found_before_anything_starts(datasets, hosts):
    job = ["train", deal_out(datasets[3], hosts), "-o", hosts.local / "run"]

    def complaint(*options, status=2):
        done = launch(hosts, *options, *job, status=status)
        assert "[server" not in done.stderr
        return error_in(done.stderr)

    assert "could not start mqgnn on host7" in complaint("--hosts", "host0,host7", status=1)
    shutil.rmtree(hosts.work / "host1/dataset/part-1")
    assert "no server's host has part 1 " in complaint()
    shutil.copy(datasets[4] / "manifest.json", hosts.work / "host1/dataset")
    assert " on host1; use --send-parts" in complaint()
    (hosts.work / "host0/c.toml").touch()
    job += ["--config", hosts.local / "c.toml"]
    assert complaint().startswith("error: on host1: ")
    hosts.order("cut 1")
    assert "host1 did not report within 3 s" in complaint("--start-timeout", 3, status=1)


def test_a_host_that_lacks_the_users_key_is_named(hosts):
    for name in hosts.names[:2]:
        mqgnn("keygen", "-o", hosts.work / name / "me")
    keys = ["--key", hosts.local / "me.key", "--server-key", hosts.local / "me.pub"]
    done = launch(hosts, "train", "tcp://host0:5601", "-o", hosts.local / "run", *keys, status=2)
    assert error_in(done.stderr).startswith(f"error: on host2: cannot open {hosts.local}/me.")
