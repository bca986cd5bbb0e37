"""Takes out each of the GPU code's waits and barriers in turn, and expects a test to fail.

Usage: scripts/env python tests/gpu/remove_waits.py [PART-OF-A-PATH...]
It edits the checkout while it runs, and puts every file back.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WAIT = re.compile(
    r"^ +(\S+(WaitFor\(.*\)|Await\(\))|(stream|own_)\S*Finish\(\)|Quiesce\S+|__sync\w+\(\));$",
    re.MULTILINE,
)
CPP_TESTS = "Cuda|Device|Gpu|Nccl|Communicator"
TESTS = [
    ["ctest", "--test-dir", "build", "-j2", "--stop-on-failure", "-R", CPP_TESTS],
    ["pytest", "-x", "tests/gpu/test_emulated.py", "tests/gpu/test_same_results.py"],
]


def tests_pass() -> bool:
    subprocess.run(["scripts/build", "--cpu", "tests"], cwd=ROOT, capture_output=True, check=True)
    runs = (["scripts/env", *line] for line in TESTS)
    return all(subprocess.run(run, cwd=ROOT, capture_output=True).returncode == 0 for run in runs)


def main() -> int:
    if not tests_pass():
        sys.exit("the tests fail with every wait in place")
    missed = 0
    for file in sorted([*ROOT.glob("common/**/*.*"), *ROOT.glob("trainer/**/*.*")]):
        if not any(part in str(file) for part in sys.argv[1:] or [""]):
            continue
        text = file.read_text()
        for wait in WAIT.finditer(text):
            try:
                file.write_text(f"{text[: wait.start()]}if (false) {text[wait.start() :]}")
                passed = tests_pass()
            finally:
                file.write_text(text)
            missed += passed
            place = f"{file.relative_to(ROOT)}:{text.count('\n', 0, wait.start()) + 1}"
            print("MISSED" if passed else "caught", place, wait[1], flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
