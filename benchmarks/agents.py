"""The sampled learner against its peers, on one thread.

    python benchmarks/agents.py [--parts worlds airl reuse battle line] [--seeds 1]
        [--jaxmarl PYTHON] [--imitation PYTHON]

The peers cannot share an environment: give the Python of each (see requirements-agents.txt). A peer without one is
left out. Each measurement is a process of its own.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import process, warm

WORLDS = {
    "navigation": "MPE_simple_spread_v3",
    "communication": "MPE_simple_speaker_listener_v4",
    "keep-away": "MPE_simple_push_v3",
}
CLASSICS = ("CartPole-v1", "Pendulum-v1")
COPIES, STEPS = 1024, 50
ONE_THREAD = dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def our_steps():
    """Steps a second under random actions, with observations and rewards kept."""
    import jax

    from populace.worlds import load_world

    def rate(world):
        return COPIES * STEPS / warm(lambda: jax.block_until_ready(world.play(world.random_actors(), COPIES, 0)))

    return [rate(load_world(name)) for name in WORLDS]


def jaxmarl_steps():
    import jax
    import jaxmarl

    def rate(env):
        def advance(state, key):
            keys = jax.random.split(key, env.num_agents + 1)
            actions = {
                name: jax.random.randint(keys[i], (COPIES,), 0, env.action_space(name).n)
                for i, name in enumerate(env.agents)
            }
            # `step_env` spares it the reset that `step` computes every time.
            seen, state, rewards, _, _ = jax.vmap(env.step_env)(jax.random.split(keys[-1], COPIES), state, actions)
            return state, (seen, rewards)

        @jax.jit
        def play(key):
            state = jax.vmap(env.reset)(jax.random.split(key, COPIES))[1]
            return jax.lax.scan(advance, state, jax.random.split(key, STEPS))[1]

        return COPIES * STEPS / warm(lambda: jax.block_until_ready(play(jax.random.PRNGKey(0))))

    return [rate(jaxmarl.make(name)) for name in WORLDS.values()]


def play_out(name, choose, episodes=20, first_seed=0):
    """Observations, actions and the mean return of `choose`, which maps a batch of observations to actions."""
    import gymnasium

    envs = [gymnasium.make(name) for _ in range(episodes)]
    seen = [[env.reset(seed=first_seed + i)[0]] for i, env in enumerate(envs)]
    done, playing, total = [[] for _ in envs], set(range(episodes)), 0.0
    while playing:
        actions = choose(np.array([each[-1] for each in seen]))
        for i in sorted(playing):
            observation, reward, terminated, truncated, _ = envs[i].step(actions[i])
            seen[i].append(observation)
            done[i].append(actions[i])
            total += float(reward)
            playing -= {i} if terminated or truncated else set()
    return seen, done, total / episodes


def demonstrate(name, file):
    """20 demonstrations for both libraries, and the return that is 95% of the way from random play to the expert's."""
    import gymnasium

    from populace import agents

    expert, space = agents.train(name), gymnasium.make(name).action_space
    space.seed(0)
    seen, done, _ = play_out(name, expert.act, first_seed=1000)
    best, random = play_out(name, expert.act)[2], play_out(name, lambda batch: [space.sample() for _ in batch])[2]
    np.savez(file, seen=np.array(seen), done=np.array(done), goal=random + 0.95 * (best - random))
    return best


class Race:
    """A CPU clock that stops while a policy is being scored."""

    def __init__(self, name, goal):
        self.name, self.goal, self.reached = name, goal, False
        self.seconds, self.since = 0.0, time.process_time()

    def check(self, choose):
        self.seconds += time.process_time() - self.since
        self.reached = bool(play_out(self.name, choose)[2] >= self.goal)
        self.since = time.process_time()
        return self.reached


def our_airl(name, file, seed):
    import jax

    from populace import agents

    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # As the command line does.
    data, rounds = np.load(file), iter(range(1, 10**6))
    shown, race = agents.Demonstrations.from_arrays(data["seen"], data["done"]), Race(name, data["goal"])

    def watch(team):
        return next(rounds) % 4 == 0 and race.check(team.act)

    agents.fit(name, shown, "airl", seed=seed, strict=False, watch=watch)
    return race.seconds, race.reached


def imitation_airl(name, file, seed, most_seconds):
    from imitation.algorithms.adversarial.airl import AIRL
    from imitation.data.types import Trajectory
    from imitation.rewards.reward_nets import BasicShapedRewardNet
    from imitation.util import logger, networks, util
    from stable_baselines3 import PPO

    data = np.load(file)
    shown = [Trajectory(seen, done, None, False) for seen, done in zip(data["seen"], data["done"], strict=True)]
    race, envs = Race(name, data["goal"]), util.make_vec_env(name, rng=np.random.default_rng(seed), n_envs=8)
    learner = PPO("MlpPolicy", envs, n_steps=256, batch_size=128, learning_rate=1e-3, gamma=0.95, seed=seed)
    reward = BasicShapedRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=networks.RunningNorm)
    trainer = AIRL(
        demonstrations=shown,
        demo_batch_size=1024,
        n_disc_updates_per_round=8,
        venv=envs,
        gen_algo=learner,
        reward_net=reward,
        allow_variable_horizon=True,
        log_dir=Path(file).parent,
        custom_logger=logger.configure(Path(file).parent, []),
    )
    while not race.reached and race.seconds < most_seconds:
        trainer.train(4096)
        race.check(lambda batch: learner.predict(batch, deterministic=True)[0])
    return race.seconds, race.reached


def reuse_scores(name, seed):
    """From 20 demonstrations with no noise: the returns of the expert, of AIRL's team, of a team trained afresh on its
    reward and of random play; the reward's correlation with the true one; and whether the fit converged."""
    from populace import agents

    expert = agents.train(name, seed=100 + seed)
    seen, done, _ = play_out(name, expert.act, first_seed=1000)
    shown = agents.Demonstrations.from_arrays(seen, done, terminated=False)
    fit = agents.fit(name, shown, "airl", seed=seed, strict=False)
    teams = expert, fit.team, agents.train(name, reward=fit.reward, seed=seed)
    scores = agents.evaluate(name, expert, reward=fit.reward, episodes=20)
    return [*(play_out(name, team.act)[2] for team in teams), scores["random_return"], scores["pearson"], fit.converged]


def battle_rates(map_size):
    """Soldiers a side; agent-steps a second of MAgent2 alone, of training and of MF-AIRL."""
    from magent2.environments.battle import battle

    from populace import agents

    env, rng = battle.parallel_env(map_size, max_cycles=STEPS), np.random.default_rng(0)
    count = len(env.possible_agents)

    def bare():
        env.reset()
        while env.agents:
            env.step(dict(zip(env.agents, rng.integers(21, size=len(env.agents)).tolist(), strict=True)))

    def rate(learn, *arguments, **options):
        """Over rounds 2 to 7, when the code is compiled and, with untrained policies, nearly everyone is alive."""
        clock = []
        learn(world, *arguments, rounds=7, watch=lambda team: clock.append(time.perf_counter()), **options)
        return world.settings().copies * STEPS * count / np.median(np.diff(clock))

    world = agents.load_world("battle", map_size=map_size)
    rates = rate(agents.train), rate(agents.fit, agents.record(world, "rush", 2), strict=False, averaged=False)
    return count // 2, count * STEPS / warm(bare, 3), *rates


def line_errors(seed):
    """Relative errors of the trained policy, of its crowd's mean over time, and of MF-AIRL's coefficients."""
    from populace import agents

    world = agents.load_world("linear-quadratic-continuous")
    team, truth = agents.train(world, seed=seed), world.equilibrium()
    (ours,), (best,) = (world.play(actors, 200, seed) for actors in (team.policies, [truth]))  # With the same noise.
    means = [np.asarray(steps.observations)[1:].mean(axis=2) for steps in (ours, best)]
    chooser = team.policies[0].chooser
    gap, whole = -np.ravel(chooser.network.weights[0])
    found = agents.fit(world, agents.record(world, "equilibrium", seed=seed), seed=seed).reward.coefficients()
    pairs = [
        (gap, truth.own), (whole, truth.own + truth.crowd), (np.exp(chooser.log_spread), truth.spread), means,
        (found["a^2"], -world.effort / 2), (found["(x-m)^2"], -(world.centre + world.conformity) / 2),
        (found["(x-m)*m"], -world.centre),
    ]  # fmt: skip
    return [float(np.linalg.norm(guess - true) / np.linalg.norm(true)) for guess, true in pairs]


def measured(function, *arguments, python=sys.executable, cache=None):
    """What `function` returns in a process of its own, and that process's seconds and peak GiB."""
    call = json.dumps([function.__name__, arguments])
    seconds, peak, printed = process(python, __file__, "--call", call, cache=cache)
    return json.loads(printed), seconds, peak


def compare_worlds(options):
    print("\nworld, steps a second     Populace     JaxMARL  ratio")
    ours = measured(our_steps)[0]
    theirs = measured(jaxmarl_steps, python=options.jaxmarl)[0] if options.jaxmarl else [np.nan] * len(WORLDS)
    for name, rate, peer in zip(WORLDS, ours, theirs, strict=True):
        print(f"{name:22} {rate:11,.0f} {peer:11,.0f} {rate / peer:6.1f}", flush=True)


def compare_airl(options):
    print("\nCPU seconds to expert play (> if not)     seed    cold    warm  imitation  ratio cold  ratio warm")
    for name in CLASSICS:
        with tempfile.TemporaryDirectory() as folder:
            file = f"{folder}/demonstrations.npz"
            title = f"{name}, expert {measured(demonstrate, name, file)[0]:.0f}"
            for seed in range(1, options.seeds + 1):
                ours = [measured(our_airl, name, file, seed, cache=f"{folder}/{seed}")[0] for _ in range(2)]
                peer = np.nan, True
                if options.imitation:
                    peer = measured(imitation_airl, name, file, seed, options.patience, python=options.imitation)[0]
                cold, cached, theirs = (f"{'' if reached else '>'}{seconds:.1f}" for seconds, reached in [*ours, peer])
                ratios = "".join(f"{peer[0] / seconds if reached else np.nan:12.1f}" for seconds, reached in ours)
                print(f"{title:42} {seed:4} {cold:>7} {cached:>7} {theirs:>10}{ratios}", flush=True)


def compare_reuse(options):
    names = "expert", "team", "afresh", "random", "Pearson", "converged"
    print("\nreturns       seed" + "".join(f"{name:>10}" for name in names))
    for name in CLASSICS:
        for seed in range(1, options.seeds + 1):
            scores = measured(reuse_scores, name, seed)[0]
            print(f"{name:13} {seed:4}" + "{:10.0f}{:10.0f}{:10.0f}{:10.0f}{:10.2f}{:>10}".format(*scores), flush=True)


def compare_battle(options):
    print("\nagent-steps a second: a side  MAgent2 alone   training    MF-AIRL  peak GiB")
    for map_size in (40, 80, 160):
        rates, _, peak = measured(battle_rates, map_size)
        print("{:28} {:14,.0f} {:10,.0f} {:10,.0f} {:9.1f}".format(*rates, peak), flush=True)


def compare_line(options):
    names = "gain x-m", "gain m", "spread", "mean", "a^2", "(x-m)^2", "(x-m)*m"
    print("\nerrors: seed" + "".join(f"{name:>10}" for name in names) + "   seconds")
    for seed in range(1, options.seeds + 1):
        errors, seconds, _ = measured(line_errors, seed)
        print(f"{seed:12}" + "".join(f"{error:10.1%}" for error in errors) + f"{seconds:10.0f}", flush=True)


if __name__ == "__main__":
    comparisons = compare_worlds, compare_airl, compare_reuse, compare_battle, compare_line
    parts = {compare.__name__.removeprefix("compare_"): compare for compare in comparisons}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--patience", type=float, default=90, help="seconds after which imitation is stopped")
    parser.add_argument("--jaxmarl")
    parser.add_argument("--imitation")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        name, arguments = json.loads(options.call)
        print(json.dumps(globals()[name](*arguments)))
    else:
        os.environ |= ONE_THREAD
        for part in options.parts:
            parts[part](options)
