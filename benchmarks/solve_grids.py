"""A sweep's time and memory on grids of a thousand to a million states, against the same sweep on SciPy's matrices.

Run: python benchmarks/solve_grids.py [SIDE ...]. A sweep is one step of mirror descent with its exploitability: the
flow, the policy's own values, the best response's, and the update. Each run is a process of its own on one thread, and
times are CPU time.
"""

import json
import os
import resource
import subprocess
import sys

os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import scipy.sparse

HORIZON, RATE, NOISE = 10, 0.1, 0.2
STEPS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
CHANCES = np.array([1 - NOISE] + [NOISE / 4] * 4)
EFFORT = np.abs(STEPS).sum(-1) / 10


def appeal(side):
    offsets = np.abs(np.arange(side) - side // 2) / side
    return -(offsets[:, None] + offsets).ravel()


def matrices(side):
    """For each action, the chances of moving between cells of a walled grid."""
    cells = np.arange(side**2)
    for step in STEPS:
        rows, columns = (
            np.clip(at[:, None] + (step + STEPS)[:, i], 0, side - 1) for i, at in enumerate(divmod(cells, side))
        )
        entries = (
            np.tile(CHANCES, side**2),
            (cells.repeat(5).astype(np.int32), (rows * side + columns).ravel().astype(np.int32)),
        )
        yield scipy.sparse.csr_array(entries, (side**2,) * 2)


def by_scipy(side):
    """Actions come before states in every array, which is the faster order for NumPy."""
    moves, size, place = scipy.sparse.vstack(list(matrices(side)), "csr"), side**2, appeal(side)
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


def by_populace(side, form):
    import jax.numpy as jnp

    import populace

    space, place = populace.Space(side, side), appeal(side)
    game = populace.Game(
        initial=space.uniform,
        actions=5,
        horizon=HORIZON,
        reward=lambda t, crowd: (place - jnp.log(crowd + 1e-20))[:, None] - EFFORT,
        transition=space.walk(STEPS, noise=NOISE) if form == "grid" else list(matrices(side)),
    )
    options = {"method": "mirror-descent", "rate": RATE, "tolerance": 1e-300, "strict": False}
    return lambda count: populace.solve(game, max_steps=count - 1, **options).history.tolist()


def measure(side, form):
    """The time of a sweep is the difference between a long run and a short one, so that setting up is left out."""
    sweeps = by_scipy(side) if form == "scipy" else by_populace(side, form)
    extra, gap = max(8, 1_000_000 // side**2), sweeps(2)[-1]
    short, long = (min(seconds(sweeps, count) for _ in range(1 if side > 500 else 2)) for count in (2, 2 + extra))
    return {
        "seconds": (long - short) / extra,
        "gap": gap,
        "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def seconds(function, *arguments):
    """In user mode only: the kernel's time to hand out gigabytes varies by more than several sweeps take."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    function(*arguments)
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def main(sides):
    print("states | form | ms a sweep | ns a state | SciPy's time over it | peak MiB")
    for side in sides:
        runs = {}
        for form in ("scipy", "grid", "matrices"):
            run = runs[form] = json.loads(subprocess.check_output([sys.executable, __file__, form, str(side)]))
            np.testing.assert_allclose(run["gap"], runs["scipy"]["gap"], rtol=1e-6)
            taken, ratio = run["seconds"], runs["scipy"]["seconds"] / run["seconds"]
            print(
                f"{side**2:,} | {form} | {1e3 * taken:.3g} | {1e9 * taken / side**2:.0f} | {ratio:.1f}",
                f"| {run['mib']:.0f}",
            )


if __name__ == "__main__":
    if len(sys.argv) > 1 and not sys.argv[1].isdigit():
        print(json.dumps(measure(int(sys.argv[2]), sys.argv[1])))
    else:
        main([*map(int, sys.argv[1:])] or (32, 100, 316, 1000))
