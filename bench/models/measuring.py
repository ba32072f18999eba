"""Times whole processes, and prints the results as Markdown tables."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# A process starts out with its parent's peak memory, so a small one stands in between.
LAUNCHER = """
import os, resource, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_WRONLY, 0) for n in (1, 2)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status),
      usage.ru_utime + usage.ru_stime)
"""


@dataclass(frozen=True, order=True)
class Cost:
    """What one process took, from its start to its end."""

    seconds: float
    mebibytes: float
    status: int
    cpu_seconds: float = 0


def measure(command: Sequence[str | Path]) -> Cost:
    """Runs a command, silently and with 64 file descriptors."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    seconds, peak, status, cpu = subprocess.check_output(launch).split()
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(float(seconds), int(peak) / unit, int(status), float(cpu))


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as soon as it is there."""
    print(f"\n## {title}\n\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
