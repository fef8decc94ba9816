"""The logistic stochastic best response equilibrium by loops and eigenvectors."""

import itertools

import numpy as np
from scipy.special import softmax


def stage(values):
    """The stationary joint policy, and each agent's conditionals, for values [N, A1, ..., AN]."""
    cells = list(itertools.product(*map(range, values.shape[1:])))
    conditionals = [softmax(own, axis=i) for i, own in enumerate(values)]
    sweep = np.eye(len(cells))
    for i, chances in enumerate(conditionals):
        turn = np.zeros_like(sweep)
        for (row, old), (column, new) in itertools.product(enumerate(cells), repeat=2):
            if old[:i] + old[i + 1 :] == new[:i] + new[i + 1 :]:
                turn[row, column] = chances[new]
        sweep = sweep @ turn
    roots, vectors = np.linalg.eig(sweep.T)
    joint = vectors[:, roots.real.argmax()].real
    return (joint / joint.sum()).reshape(values.shape[1:]), conditionals


def joint_policies(rewards, transition, horizon, discount):
    agents, states = rewards.shape[:2]
    later, policies = np.zeros((agents, states)), []
    for _ in range(horizon):
        values = np.stack([rewards[i] + discount * transition @ later[i] for i in range(agents)])
        stages = [stage(values[:, state]) for state in range(states)]
        for i, (state, (joint, conditionals)) in itertools.product(range(agents), enumerate(stages)):
            entropy = -(conditionals[i] * np.log(conditionals[i])).sum(axis=i, keepdims=True)
            later[i, state] = (joint * (values[i, state] + entropy)).sum()
        policies.insert(0, [joint for joint, _ in stages])
    return np.array(policies)
