"""OpenSpiel's and BenchMFG's side of benchmarks/solve.py: prints the CPU seconds of a step of mirror descent."""

import json
import sys
import time


def openspiel(name):
    import pyspiel
    from open_spiel.python.mfg.algorithms.mirror_descent import MirrorDescent

    solver = MirrorDescent(pyspiel.load_game(name))
    solver.iteration()
    start = time.process_time()
    for _ in range(10):
        solver.iteration()
    return (time.process_time() - start) / 10


def benchmfg(name):
    from benchmfg.api import make_solver

    solver = make_solver(["algorithm=omd", f"environment={name}", "device=cpu"])
    solver.num_iterations = 300
    solver.eval()
    start = time.process_time()
    solver.eval()
    return (time.process_time() - start) / 300


if __name__ == "__main__":
    print(json.dumps({"openspiel": openspiel, "benchmfg": benchmfg}[sys.argv[1]](sys.argv[2])))
