"""OpenSpiel's and BenchMFG's side of benchmarks/solve.py: prints the seconds of a step of mirror descent."""

import json
import sys

from timing import warm


def openspiel(name):
    import pyspiel
    from open_spiel.python.mfg.algorithms.mirror_descent import MirrorDescent

    return warm(MirrorDescent(pyspiel.load_game(name)).iteration, 10)


def benchmfg(name):
    from benchmfg.api import make_solver

    solver = make_solver(["algorithm=omd", f"environment={name}", "device=cpu"])
    solver.num_iterations = 300
    return warm(solver.eval, 3) / 300


if __name__ == "__main__":
    print(json.dumps({"openspiel": openspiel, "benchmfg": benchmfg}[sys.argv[1]](sys.argv[2])))
