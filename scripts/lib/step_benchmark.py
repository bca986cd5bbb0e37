"""Times a full GraphSAGE step of mqgnn and of its peers in turn, and compares the medians."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

JOB = "--model sage --fanout 15,10,5 --hidden 256 --dropout 0.5 --lr 0.003 --batch-size 1024"
WARM_UP_STEPS = 3
ROW_TOLERANCE = 0.03
TARGET_SPEED_UP = 2.0


@dataclass(frozen=True)
class Measurement:
    seconds: float
    layer_rows: list[float]
    peak_mib: float


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def measure(command: list[str]) -> Measurement:
    report = json.loads(output_of(command).splitlines()[-1])
    peak = report.get("peak_rss_mib", report.get("peak_mib", 0))
    return Measurement(report["step_seconds"], report["layer_rows"], peak)


def compare(results: dict[str, list[Measurement]]) -> bool:
    """Prints the table, and returns whether all did the same work and the target is met."""
    medians = {name: statistics.median(m.seconds for m in runs) for name, runs in results.items()}
    ours = results["mqgnn"][0].layer_rows
    passed = True
    print(f"{'system':<12}{'s/step':>8}{'ratio':>8}{'peak MiB':>10}  rows per layer")
    for name, runs in results.items():
        ratio, rows = medians[name] / medians["mqgnn"], runs[0].layer_rows
        line = f"{name:<12}{medians[name]:>8.3f}{ratio:>8.2f}{runs[0].peak_mib:>10.0f}"
        line += f"  {[round(count) for count in rows]}"
        if any(abs(a / b - 1) > ROW_TOLERANCE for a, b in zip(ours, rows, strict=True)):
            line, passed = f"{line}  NOT THE SAME WORK", False
        if name != "mqgnn" and ratio < TARGET_SPEED_UP:
            line, passed = f"{line}  UNDER THE TARGET OF {TARGET_SPEED_UP}", False
        print(line)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("arrays", type=Path, help="a folder of .npy arrays")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="runs the same job, and ends with a line of JSON that has step_seconds and layer_rows",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=40, help="our timed steps")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        dataset, steps = f"{folder}/dataset", str(args.steps + WARM_UP_STEPS)
        output_of(["mqgnn", "partition", str(args.arrays), "-o", dataset, "--parts", "4"])
        train = ["mqgnn", "train", dataset, "-o", f"{folder}/run", "--overwrite", "--steps", steps]
        commands = {"mqgnn": [*train, *JOB.split(), "--no-eval", "--json"]}
        for peer in args.peer:
            name, _, command = peer.partition("=")
            commands[name] = shlex.split(command)
        results: dict[str, list[Measurement]] = {name: [] for name in commands}
        for _ in range(args.rounds):
            for name, words in commands.items():
                results[name].append(measure(words))
                print(f"{name}: {results[name][-1].seconds:.3f} s", file=sys.stderr)
    return 0 if compare(results) else 1


if __name__ == "__main__":
    sys.exit(main())
