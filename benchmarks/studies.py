"""Seeded studies of the default error bars and checks: `python benchmarks/studies.py [--samples N] [NAME ...]`.

`width` is the median standard error over the spread of the errors (1.48 median absolute errors): 1 is exact.
"""

import argparse
import functools
import sys
from pathlib import Path

import numpy as np

from populace.runtime.process import cache_compiled_code

cache_compiled_code()
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oracles import studies  # noqa: E402
from samples import malware  # noqa: E402

import populace  # noqa: E402
from populace.runtime.display import Table, as_text  # noqa: E402


def varied(study, **changes):
    def sample(seed):
        table, arguments, truth = study(seed)
        return table, arguments | changes, truth

    return sample


def uninstrumented(study):
    return varied(study, instruments=None, endogenous=None, crowd="observed")


part = functools.partial
COVERAGE = {
    "malware-1000": part(malware, agents=1000),
    "malware-100000": part(malware, agents=100_000),
    "malware-4x25000": part(malware, agents=25_000, markets=4),
    "counts-no-shocks": studies.shocked_counts,
    "counts-faint-shocks": part(studies.shocked_counts, passing=0.02, lasting=0.01),
    "counts-cell-shocks": part(studies.shocked_counts, passing=0.15),
    "counts-year-shocks": part(studies.shocked_counts, passing=0.05, by_year=0.1),
    "counts-lasting-pair-shocks": part(studies.shocked_counts, passing=0.05, lasting=0.15),
    "counts-symmetric-pair-shocks": part(studies.shocked_counts, lasting=0.15, symmetric=True),
    "crowd-instrument": studies.instrumented_crowding,
    "crowd-no-instrument": uninstrumented(studies.instrumented_crowding),
    "wage-instrument": studies.instrumented_wage,
    "wage-no-instrument": uninstrumented(studies.instrumented_wage),
    "estimated-transitions": studies.skills,
    "estimated-transitions-taken-as-known": varied(studies.skills, errors="textbook"),
    "hidden-types": studies.hidden_tastes,
}
CHECKED = {
    "true-crowding": studies.true_crowding,
    "true-attraction": part(studies.true_crowding, crowding=0.1),
    "linear-drift": studies.drifting_appeal,
    "random-walk-drift": part(studies.drifting_appeal, kind="walk"),
    "random-walk-drift-4-markets": part(studies.drifting_appeal, kind="walk", markets=4),
}


def what_if_coverage(name, samples, first_seed):
    """How often the intervals of a what-if hold the true change in each share, in the study of skills."""
    before, after = (studies.skill_world(bonus)[2][1:] for bonus in (0, 0.5))
    held = []
    for seed in range(first_seed, first_seed + samples):
        table, arguments, _ = COVERAGE[name](seed)
        model = populace.fit(populace.read_panel(table), **arguments, checks=False)
        low, high = model.predict(bonus="0.5 * action", start=0).change_interval[:, 1:]
        held.append((low <= after - before) & (after - before <= high))
    return [name, "a what-if", None, None, np.mean(held), None, None, None]


def run(name, samples, first_seed):
    found = {}
    for seed in range(first_seed, first_seed + samples):
        table, arguments, truth = (COVERAGE | CHECKED)[name](seed)
        model = populace.fit(populace.read_panel(table), **arguments, checks=name in CHECKED, strict=False)
        for term in truth:
            item = model.coefficient(term)
            found.setdefault(term, []).append((item.estimate, item.std_error, item.robust))
    for term, outcomes in found.items():
        estimates, errors, robust = np.array(outcomes, float).T
        given = np.isfinite(errors)
        misses = estimates[given] - truth[term]
        width = np.median(errors[given]) / (1.4826 * np.median(np.abs(misses)))
        held = np.mean(np.abs(misses) <= 1.96 * errors[given])
        yield [name, term, truth[term], np.nanmedian(estimates), held, width, int((~given).sum()), robust.mean()]
    if name.startswith("estimated-transitions"):
        yield what_if_coverage(name, samples, first_seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*COVERAGE, *CHECKED])
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    rows = []
    for name in options.names:
        for row in run(name, options.samples, options.first_seed):
            rows.append(row)
            print(*row, file=sys.stderr)
    print(as_text(Table(["study", "term", "truth", "median", "coverage", "width", "no interval", "robust"], rows)))
