"""What the benchmarks share: timing a whole process, and printing a figure against its target."""

import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

EARMARK = Path(sys.executable).with_name("earmark")
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
# Linux hands a parent's peak memory on to its child, so each command is started by a small process of its own.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""
missed = []


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # At the peak.
    processor_seconds: float


def run(*command: object) -> Cost:
    """Neither the verdict "different" nor a clip that the voice detector refuses is a failure."""
    done = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
    refused = done.returncode == 2 and "a voiceprint needs" in done.stderr.strip().rpartition("\n")[2]
    if done.returncode and not (refused or (done.returncode == 1 and "verify" in command and not done.stderr)):
        sys.exit(f"{' '.join(map(str, command))[:300]} failed.\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def report(name: str, value: float, *, least: float = -math.inf, most: float = math.inf, note: str = "") -> None:
    if not least <= value <= most:
        missed.append(name)
    print(f"{name:44}{value:10.5g}  {'MISSED ' if name in missed else ''}{note}", flush=True)
