"""The peers' side of benchmarks/fit.py, run by each peer's own Python. It prints one JSON object.

econirl FILE REPEATS    Rust's bus engines, by nested fixed points
imitation FILE          steps of maximum causal entropy IRL on the world in an .npz file
"""

import json
import sys
import time

import numpy as np


def econirl(path, repeats):
    import pandas as pd
    from econirl.datasets.rust_bus import rust_bus_reward_spec
    from econirl.estimators import NFXP

    table, growth = pd.read_csv(path), np.array([1682, 2555, 55]) / 4292
    keep = np.zeros((90, 90))
    for step, chance in enumerate(growth):
        np.add.at(keep, (np.arange(90), np.minimum(np.arange(90) + step, 89)), chance)
    transitions = np.stack([keep, np.tile(keep[0], (90, 1))])
    for _ in range(int(repeats)):
        start = time.perf_counter()
        model = NFXP(n_states=90, discount=0.9999, utility=rust_bus_reward_spec(90))
        model.fit(table, state="mileage_bin", action="replace", id="bus", transitions=transitions)
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "log_likelihood": float(model.log_likelihood_)}


def imitation(path):
    import torch
    from imitation.algorithms.mce_irl import MCEIRL
    from imitation.rewards.reward_nets import BasicRewardNet
    from seals.base_envs import TabularModelPOMDP

    world = np.load(path)
    features = world["features"].astype(np.float32)
    env = TabularModelPOMDP(
        transition_matrix=world["transition"], observation_matrix=features, reward_matrix=np.zeros(len(features)),
        horizon=int(world["horizon"]), initial_state_dist=world["initial"],
    )  # fmt: skip
    linear = BasicRewardNet(env.observation_space, env.action_space, use_action=False, hid_sizes=())
    learner = MCEIRL(world["visits"], env, linear, np.random.default_rng(0), log_interval=None)
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        learner._train_step(torch.as_tensor(features))
        seconds.append(time.perf_counter() - start)
    return {"seconds": float(np.median(seconds))}


if __name__ == "__main__":
    print(json.dumps({"econirl": econirl, "imitation": imitation}[sys.argv[1]](*sys.argv[2:])))
