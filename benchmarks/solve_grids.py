"""A sweep's time and memory on grids of a thousand to a million states, against the same sweep on SciPy's matrices.

Run: python benchmarks/solve_grids.py [SIDE ...]. A sweep is one step of mirror descent with its exploitability: the
flow, the policy's own values, the best response's, and the update. Each run is a process of its own on one thread.
"""

import json
import os
import resource
import sys
import tempfile

os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import scipy.sparse
from timing import process

HORIZON, RATE, NOISE = 10, 0.1, 0.2
STEPS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
EFFORT = np.abs(STEPS).sum(-1) / 10
WORLDS = {"even": ("walk", "matrices"), "uneven": ("matrices",), "shuffled": ("matrices",)}
"""The same noise in every cell; its own noise in each; and the cells in random order, which leaves no pattern."""


def appeal(side):
    offsets = np.abs(np.arange(side) - side // 2) / side
    return -(offsets[:, None] + offsets).ravel()


def matrices(side, world):
    """For each action, the chances of moving between cells of a walled grid."""
    cells, generator = np.arange(side**2), np.random.default_rng(0)
    noise = generator.uniform(0, 2 * NOISE, side**2) if world == "uneven" else np.full(side**2, NOISE)
    chances = np.column_stack([1 - noise, *[noise / 4] * 4]).ravel()
    number = (generator.permutation(cells) if world == "shuffled" else cells).astype(np.int32)
    for step in STEPS:
        rows, columns = (
            np.clip(at[:, None] + (step + STEPS)[:, i], 0, side - 1) for i, at in enumerate(divmod(cells, side))
        )
        places = number.repeat(5), number[rows * side + columns].ravel()
        yield scipy.sparse.csr_array((chances, places), (side**2,) * 2)


def by_scipy(side, world):
    """Actions come before states in every array, which is the faster order for NumPy."""
    moves, size, place = scipy.sparse.vstack(list(matrices(side, world)), "csr"), side**2, appeal(side)
    arrivals = moves.T.tocsr()

    def sweeps(count):
        logits, policy, gaps = np.zeros((HORIZON, 5, size)), np.full((HORIZON, 5, size), 0.2), []
        mass = np.full((HORIZON + 1, size), 1 / size)
        for _ in range(count):
            for t in range(HORIZON):
                mass[t + 1] = arrivals @ (mass[t] * policy[t]).ravel()
            own = best = np.zeros(size)
            for t in reversed(range(HORIZON)):
                reward = place - np.log(mass[t] + 1e-20) - EFFORT[:, None]
                q = reward + (moves @ own).reshape(5, size)
                own, best = (policy[t] * q).sum(0), (reward + (moves @ best).reshape(5, size)).max(0)
                logits[t] += RATE * q
                np.exp(logits[t] - logits[t].max(0), out=policy[t])
                policy[t] /= policy[t].sum(0)
            gaps.append(mass[0] @ (best - own))
        return gaps

    return sweeps


def by_populace(side, world, form):
    import jax.numpy as jnp

    import populace

    space, place = populace.Space(side, side), appeal(side)
    game = populace.Game(
        initial=space.uniform,
        actions=5,
        horizon=HORIZON,
        reward=lambda t, crowd: (place - jnp.log(crowd + 1e-20))[:, None] - EFFORT,
        transition=space.walk(STEPS, noise=NOISE) if form == "walk" else list(matrices(side, world)),
    )
    options = {"method": "mirror-descent", "rate": RATE, "tolerance": 1e-300, "strict": False}
    return lambda count: populace.solve(game, max_steps=count - 1, **options).history.tolist()


def measure(side, world, form):
    """The time of a sweep is the difference between a long run and a short one, so that setting up is left out."""
    sweeps = by_scipy(side, world) if form == "scipy" else by_populace(side, world, form)
    extra, gap = max(8, 600_000 // side**2), sweeps(2)[-1]
    short, long = (min(user_time(sweeps, count) for _ in range(1 if side > 500 else 2)) for count in (2, 2 + extra))
    return (long - short) / extra, gap


def user_time(function, *arguments):
    """Not wall time, which would charge SciPy for the kernel's work of handing out each temporary array."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    function(*arguments)
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def main(sides, cache):
    print("states | world | form | ms a sweep | ns a state | SciPy's time over it | peak MiB")
    for side in sides:
        for world in WORLDS if side <= 500 else ["even"]:
            runs = {}
            for form in ("scipy", *WORLDS[world]):
                _, gib, printed = process(sys.executable, __file__, world, form, str(side), cache=cache)
                taken, gap = runs[form] = json.loads(printed)
                np.testing.assert_allclose(gap, runs["scipy"][1], rtol=1e-6)
                figures = f"{1e3 * taken:.3g}", f"{1e9 * taken / side**2:.0f}", f"{runs['scipy'][0] / taken:.1f}"
                print(f"{side**2:,}", world, form, *figures, f"{1024 * gib:.0f}", sep=" | ", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1 and sys.argv[1] in WORLDS:
        print(json.dumps(measure(int(sys.argv[3]), *sys.argv[1:3])))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main([*map(int, sys.argv[1:])] or (32, 100, 316, 1000), folder)
