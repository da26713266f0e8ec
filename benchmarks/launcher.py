"""Runs a command within limits, and writes its exit code, seconds and peak memory to a file.

A process inherits its parent's peak memory, so the parent has to be as small as this one.
"""

import json
import resource
import signal
import subprocess
import sys
import time

report, time_limit, memory_limit, *command = sys.argv[1:]


def set_limits() -> None:
    signal.alarm(int(time_limit))
    if int(memory_limit):
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory_limit), int(memory_limit)))


started = time.perf_counter()
code = subprocess.call(command, preexec_fn=set_limits)
seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w") as file:
    json.dump([code, seconds, peak], file)
