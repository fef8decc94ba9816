"""MFGLib's side of benchmarks/solve.py, run by the peers' Python. Each command prints one JSON value.

race GAME                 each algorithm's time to MFGLib's default tolerance, cut off at the best so far
solve GAME ALGORITHM N    one solve, timed by the median of N more if N is above 0
score FILE                MFGLib's exploitability, in double precision, of each policy in an .npz file
"""

import json
import signal
import sys
import time

import mfglib.alg
import numpy as np
import torch
from mfglib.env import Environment
from mfglib.scoring import exploitability_score
from timing import warm

MAX_STEPS = 300
ALGORITHMS = ["OnlineMirrorDescent", "PriorDescent", "FictitiousPlay", "OccupationMeasureInclusion", "MFOMO"]


def environment(game):
    return getattr(Environment, game.removeprefix("mfglib-").replace("-", "_"))()


def timed(env, algorithm):
    start = time.perf_counter()
    _, gaps, _ = getattr(mfglib.alg, algorithm)().solve(env, max_iter=MAX_STEPS)
    seconds = time.perf_counter() - start
    reached = min(gaps) <= 1e-3 + 1e-3 * gaps[0]
    return {"algorithm": algorithm, "seconds": seconds, "steps": len(gaps) - 1, "gap": min(gaps), "reached": reached}


def solve(game, algorithm, runs):
    env = environment(game)
    first = timed(env, algorithm)
    return first | {"seconds": warm(lambda: timed(env, algorithm), int(runs))} if int(runs) else first


def race(game):
    def stop(*_):
        raise TimeoutError("slower than the best so far")

    signal.signal(signal.SIGPROF, stop)
    env, runs, limit = environment(game), [], 30.0
    for algorithm in ALGORITHMS:
        signal.setitimer(signal.ITIMER_PROF, limit)
        try:
            runs.append(timed(env, algorithm))
        except Exception as error:
            runs.append({"algorithm": algorithm, "failed": str(error)[:60]})
        signal.setitimer(signal.ITIMER_PROF, 0)
        if runs[-1].get("reached"):
            limit = min(limit, runs[-1]["seconds"] + 0.05)
    return runs


def score(path):
    gaps = {}
    for game, policy in np.load(path).items():
        # Random matrices are drawn in single precision, as by default, and only then widened.
        torch.set_default_dtype(torch.float32 if game == "random-linear" else torch.float64)
        env = environment(game)
        torch.set_default_dtype(torch.float64)
        if game == "random-linear":
            env.mu0 = torch.ones(env.S) / env.n_states
            for part in (env.reward_fn, env.transition_fn):
                vars(part).update({name: matrix.double() for name, matrix in vars(part).items()})
        gaps[game] = exploitability_score(env, torch.tensor(policy).reshape(env.T + 1, *env.S, *env.A))
    return gaps


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps({"race": race, "solve": solve, "score": score}[sys.argv[1]](*sys.argv[2:])))
