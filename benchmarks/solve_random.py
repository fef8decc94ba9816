"""How often `solve`, by default, finds an equilibrium of a random game whose crowd moves rewards and transitions.

Run: python benchmarks/solve_random.py [--shapes 10] [--games 4] [--seed 0] [--strengths 1 3 10]. An independent NumPy
program judges each answer. Times are CPU time on one thread, and the first game of each shape includes compilation.
"""

import argparse
import os
import sys
import time
from pathlib import Path

os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jax.numpy as jnp
import numpy as np
from oracles.mean_field import judge, random_game

import populace


def trial(*draw):
    game = populace.Game(**random_game(*draw, xp=jnp))
    start = time.process_time()
    solution = populace.solve(game, strict=False)
    seconds = time.process_time() - start
    plain = populace.solve(game, method="mirror-descent", max_steps=300, strict=False)
    gap, baseline = (judge(found.policy, **random_game(*draw)).exploitability for found in (solution, plain))
    print(draw, f"{gap:.1e}", solution.method, solution.steps, f"{seconds:.2f} s", file=sys.stderr)
    return gap, baseline, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=10)
    parser.add_argument("--games", type=int, default=4, help="for each shape and strength")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--strengths", type=float, nargs="+", default=[1, 3, 10])
    options = parser.parse_args()
    generator = np.random.default_rng(options.seed)
    shapes = generator.integers([5, 2, 5], [20, 5, 30], (options.shapes, 3), endpoint=True).tolist()
    print("strength | games | solved to 1e-8 | by 300 steps of mirror descent | median s | longest s")
    for strength in options.strengths:
        draws = [(int(generator.integers(2**31)), *shape, strength) for shape in shapes for _ in range(options.games)]
        gaps, baselines, seconds = np.array([trial(*draw) for draw in draws]).T
        solved = (gaps <= 1e-8).sum(), (baselines <= 1e-8).sum()
        print(strength, len(draws), *solved, f"{np.median(seconds):.3f}", f"{seconds.max():.1f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
