"""Runs a command that prints JSON, and adds `peak_mib`: the most that it and its children held."""

import json
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def resident_kib(process: int) -> int:
    """Counts twice what a child shares with its parent."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return pages * resource.getpagesize() // 1024 + sum(map(resident_kib, map(int, children)))
    return 0


def main() -> int:
    peak = 0
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as command:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output = command.communicate(timeout=0.05)[0]
                break
            peak = max(peak, resident_kib(command.pid))
    if command.returncode == 0:
        # The kernel's figure misses no moment, but is that of one process.
        peak = max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        print(json.dumps(json.loads(output) | {"peak_mib": peak / 1024}))
    return command.returncode


sys.exit(main())
