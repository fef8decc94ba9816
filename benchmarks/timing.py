"""Wall-clock time and peak memory, of a call and of a whole process."""

import os
import statistics
import subprocess
import sys
import time

# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
"""


def warm(function, repeats=5):
    """The median seconds of a call, after a first one."""
    function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def process(*command, cache=None):
    """Seconds, peak GiB and the last line printed. Compiled code is kept in `cache`; a peer gets no such setting."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"JAX_COMPILATION_CACHE_DIR": f"{cache}/jax", "NUMBA_CACHE_DIR": f"{cache}/numba"} if cache else {}
    command = [sys.executable, "-c", _METER, *command]
    *output, figures = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout.splitlines()
    return *map(float, figures.split()), output[-1]
