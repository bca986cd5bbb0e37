"""The scripts of deploy/slurm, on a Slurm of its own whose three nodes are namespaces."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from benchmarks.outage import deal_out
from support.commands import PATIENCE, metrics, mqgnn, steps_in, wait_for_steps, wait_until

SCRIPTS = Path(__file__).parents[2] / "deploy/slurm"
JOB = ["--batch-size", 32, "--hidden", 16, "--fanout", "4,3", "--sync", "lockstep", "--no-eval"]
JOB += ["--map", "none", "--queue-depth", 0]  # So that the last steps need the servers too.
CONFIG = """
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
NodeName=host[0-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"])) or os.geteuid() != 0,
    reason="needs root, Slurm and MUNGE (in Debian: slurmctld, slurmd, slurm-client, libpmix-dev)",
)


class Slurm:
    def __init__(self, hosts, processes, folder):
        self.hosts = hosts
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(64))
        self.settings = [f"SLURM_CONF={folder}/slurm.conf"]
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed", "log")]
        processes.run("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists)
        processes.run(*hosts.enter[0], *self.settings, "slurmctld", "-D")
        for enter in hosts.enter:
            processes.run(*enter, *self.settings, "slurmd", "-D")
        wait_until(lambda: self.ask("sinfo", "-h", "-o", "%D %T") == "3 idle")

    def ask(self, *words):
        line = [*self.hosts.enter[0], *self.settings, *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE).stdout.strip()

    def submit(self, *words):
        return self.ask("sbatch", "--parsable", f"--output={self.hosts.work}/%j.out", *words)

    def end_of(self, job):
        """Its state, and what it printed."""
        wait_until(lambda: self.ask("squeue", "-h", "-j", job) == "")
        state = self.ask("squeue", "-h", "-j", job, "-t", "all", "-o", "%T")
        return state, (self.hosts.work / f"{job}.out").read_text()


@pytest.fixture
def slurm(hosts, processes):
    # Outside /tmp, of which each host has its own, and short enough for the names of sockets.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        cluster = Slurm(hosts, processes, Path(folder))
        yield cluster
        cluster.ask("scancel", "--signal", signal.SIGKILL.value, "--full", "--user", "root")
        wait_until(lambda: cluster.ask("squeue", "-h") == "")


def has_checkpoint_of_last_step(run):
    return any(run.glob(f"checkpoints/step-*0{steps_in(run)}.safetensors"))


def expect_the_losses_of_one_process(dataset, run):
    mqgnn("train", dataset, "-o", run.with_name("alone"), *JOB, "--steps", 20)
    wanted = metrics(run.with_name("alone"), "loss")
    assert metrics(run, "loss")[:20] == pytest.approx(wanted, rel=1e-4)


# A warning reaches only the script; a pre-emption or a plain scancel reaches every process.
@pytest.mark.parametrize("how", [["--batch", "--signal=TERM"], []], ids=["warned", "cancelled"])
@pytest.mark.parametrize("nodes", [1, 3])
def test_launch_fills_the_allocation_and_resumes_where_it_stopped(datasets, slurm, nodes, how):
    dataset = datasets[3] if nodes == 1 else deal_out(datasets[3], slurm.hosts)
    if nodes == 1:
        dataset = shutil.copytree(dataset, slurm.hosts.work / "whole")
    run = slurm.hosts.work / "run"
    words = [f"--nodes={nodes}", "--ntasks-per-node=2", SCRIPTS / "launch.sbatch", dataset, run]
    job = slurm.submit(*words, *JOB, "--steps", 10**9)
    wait_for_steps(run, 20)
    slurm.ask("scancel", *how, job)
    _, output = slurm.end_of(job)
    steps = steps_in(run)
    assert has_checkpoint_of_last_step(run), output
    assert output.count("] serving ") == nodes

    state, output = slurm.end_of(slurm.submit(*words, *JOB, "--steps", steps + 5))
    assert state == "COMPLETED", output
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["ranks"], summary["steps"]) == (2 * nodes, steps + 5)
    assert not list(slurm.hosts.work.glob("tmp*/mqgnn-*"))
    expect_the_losses_of_one_process(datasets[3], run)


@pytest.mark.parametrize("how", [["--signal=TERM"], []], ids=["warned", "cancelled"])
def test_trainers_alone_use_standing_servers(datasets, slurm, processes, how):
    work = slurm.hosts.work
    for name in ("server", "user"):
        mqgnn("keygen", "-o", work / name)
    serve = ["mqgnn", "serve", shutil.copytree(datasets[3], work / "whole")]
    keys = ["--key", work / "server.key", "--allow", work / "user.pub"]
    processes.run(*slurm.hosts.enter[2], *serve, "--listen", "tcp://*:5601", *keys)
    slurm.settings += [f"MQGNN_KEY={work}/user.key", f"MQGNN_SERVER_KEY={work}/server.pub"]
    words = ["--nodes=2", SCRIPTS / "train.sbatch", "tcp://host2:5601", work / "run"]
    job = slurm.submit(*words, *JOB, "--steps", 10**9)
    wait_for_steps(work / "run", 20)
    slurm.ask("scancel", *how, job)
    _, output = slurm.end_of(job)
    assert has_checkpoint_of_last_step(work / "run"), output
    expect_the_losses_of_one_process(datasets[3], work / "run")
