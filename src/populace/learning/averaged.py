"""AIRL's discriminator with chance averaged out, for a linear reward in a world where outcomes are uncertain.

On one sampled step, f = r + g h(s') - h(s) carries the luck of that step, and the discriminator does best by shrinking
whatever is paid by luck: a kill, say. We use the mean of f given the state and the action, with h the value of the
experts' play, and hold the sampler where the contest ends, at a clone of the experts. To second order the
discriminator's loss is then the mean of (f - log p)^2, which a regression minimises.

The mean of f is linear in the advantages of the reward's terms. Those are estimated from the clones' play, within the
span of the policy's scores (compatible function approximation, Sutton et al. 2000). The clones play where experts are
trained, in `World.practise`: a policy is a best reply to the rivals that it learned against, and to no others.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from populace.errors import InputError
from populace.learning.cloning import Effort
from populace.learning.policies import Chooser, Policy
from populace.learning.ppo import advantages
from populace.learning.rewards import Finding, RewardNetwork, new_reward
from populace.learning.rounds import Course, Round, require_finite, run_rounds
from populace.learning.settings import Settings
from populace.learning.steps import Rollout, draw_rows, scenes
from populace.learning.views import input_sizes, joined
from populace.learning.world import World

MOST_WEIGHTS, MOST_TERMS = 2048, 64
CLONES = 8
LEAST_TURNS = 10  # With fewer rounds each, the clones agree on the bias that noise gives them all.
THOROUGH = Effort(10_000, 3e-2)  # What a clone gets wrong looks like a gain that the experts passed up.
HINGES = 96
CHUNK, FISHER_ROWS = 2048, 512
DAMPING = 1e-3
RIDGE = 1e-6  # A term that no choice changes gets no weight.
# With all of the noise out, a term that only leads to another, as a blow does to a kill, gets about no weight. A new
# learner then has nothing to guide it to the second.
MOST_REMOVED = 0.8
REVISION = 1


class Tally(NamedTuple):
    """One clone's sums over rounds. `K` counts the terms, a constant and the entropy, and `P` the clone's weights."""

    reward: RewardNetwork
    hinges: np.ndarray  # Fixed random features of the state, in which the terms' values are linear.
    bellman: np.ndarray  # The two sides of the least-squares temporal-difference equations.
    earned: np.ndarray
    gradients: np.ndarray  # [2, P, K + 1]: the policy gradient of each term and of the log-policy, by alternate rounds.
    fisher: np.ndarray  # [P, P]
    products: np.ndarray  # [K, K]: of every two terms, a step
    rounds: np.ndarray


def averaged_rewards(
    world: World, teams: Sequence[Sequence[Policy]], settings: Settings, course: Course
) -> list[Finding]:
    """Each role's reward, from `settings.rounds` of play. `teams` holds `CLONES` clones of the whole team."""
    rng = np.random.default_rng(course.seed)

    def advance(tallies: list[list[Tally]], now: Round) -> list[list[Tally]]:
        turn, seed = now.number % len(teams), int(now.rng.integers(2**31))
        rollout = world.practise(teams[turn], settings.copies, seed, restart=now.first, progress=1)
        rollout = tuple(steps._replace(rewards=None) for steps in jax.device_get(rollout))
        added = [_add(*pair, rollout, settings, now.rng) for pair in zip(tallies[turn], teams[turn], strict=True)]
        require_finite([tally.gradients for tally in added], now.number)
        return [*tallies[:turn], added, *tallies[turn + 1 :]]

    def first_team(_: Any) -> list[Policy]:
        return list(teams[0])

    start = [[_open(clone, settings, rng) for clone in team] for team in teams]
    rounds = max(settings.rounds, len(teams))
    ends = run_rounds(start, advance, rounds, course, title="Learning rewards", policies=first_team, revision=REVISION)

    # What the clones earn is compared with the demonstrations, so it is taken from real play and not from practice.
    plays = (world.sample(team, settings.copies, int(rng.integers(2**31)), restart=True) for team in teams)
    solved = [_solve(tallies) for tallies in zip(*ends, strict=True)]
    earned = np.mean([[reward.mean(play) for reward, _ in solved] for play in plays], axis=0)
    return [
        Finding(clone, reward, float(mean), agreement=agreement)
        for clone, (reward, agreement), mean in zip(teams[0], solved, earned, strict=True)
    ]


def _open(clone: Policy, settings: Settings, rng: np.random.Generator) -> Tally:
    _, state, terms = input_sizes(clone.view, clone.role)
    weights, basis = sum(leaf.size for leaf in jax.tree.leaves(clone.chooser)), state + HINGES + 1
    if settings.reward_hidden or weights > MOST_WEIGHTS or terms > MOST_TERMS:
        raise InputError(
            f"`averaged` needs a linear reward of up to {MOST_TERMS} terms, and a policy of up to {MOST_WEIGHTS} "
            f"weights. Here there are {terms} terms, `reward_hidden` is {list(settings.reward_hidden)}, and the policy "
            f"has {weights} weights. Set `averaged` to false, or make them smaller."
        )
    hinges = rng.normal(size=(state + 1, HINGES)).astype(np.float32) * np.float32(3 / np.sqrt(state + 1))
    count = terms + 2
    shapes = (basis, basis), (basis, count), (2, weights, count + 1), (weights, weights), (count, count), ()
    return Tally(new_reward(clone.view, clone.role, (), False, rng), hinges, *map(np.zeros, shapes))


def _add(tally: Tally, clone: Policy, rollout: Rollout, settings: Settings, rng: np.random.Generator) -> Tally:
    steps = rollout[clone.role]
    if not steps.acted.any():
        return tally
    inputs, terms, basis, surprise = jax.device_get(_describe(tally.reward, clone, tally.hinges, rollout))
    now, later, paid = basis[:-1][steps.acted], basis[1:][steps.acted], terms[steps.acted]
    bellman = tally.bellman + now.T @ (now - settings.discount * later)
    earned = tally.earned + now.T @ paid
    values = basis @ np.linalg.solve(bellman + np.eye(len(bellman)), earned).astype(np.float32)
    gains = np.asarray(_advantages(terms, values, steps.acted[..., None], settings.discount, settings.trace))
    gains = np.concatenate([gains - gains[steps.acted].mean(axis=0), surprise[..., None]], axis=-1)

    columns = [column.reshape(steps.acted.size, *column.shape[3:]) for column in (inputs, steps.actions, gains)]
    chunks = draw_rows(steps.acted, (max(steps.acted.sum() // CHUNK, 1), CHUNK), rng)
    gradients = np.mean([_gradients(clone.chooser, *(column[rows] for column in columns)) for rows in chunks], axis=0)
    fisher = _fisher(clone.chooser, *(column[chunks[0, :FISHER_ROWS]] for column in columns[:2]))
    return tally._replace(
        bellman=bellman,
        earned=earned,
        gradients=tally.gradients + np.eye(2)[int(tally.rounds) % 2, :, None, None] * gradients,
        fisher=tally.fisher + np.asarray(fisher),
        products=tally.products + paid.T @ paid / len(paid),
        rounds=tally.rounds + 1,
    )


def _solve(tallies: Sequence[Tally]) -> tuple[RewardNetwork, float]:
    """The mean of the clones' rewards, and the correlation between those of two halves of them.

    A clone that strays from the experts is optimal for no reward. Its weights shrink, and so it counts for little.
    """
    by_clone = np.array([_weights(tally) for tally in tallies])
    products = np.sum([tally.products for tally in tallies], axis=0) / max(sum(tally.rounds for tally in tallies), 1)
    means, weights = products[-2], by_clone.mean(axis=0)
    weights[-1] += means[-1]  # As in the adversarial loop, the level includes the entropy of a step.
    layer = weights[:-1, None].astype(np.float32), weights[-1:].astype(np.float32)
    reward = eqx.tree_at(lambda old: (old.network.weights[0], old.network.biases[0]), tallies[0].reward, layer)

    halves = np.stack([by_clone[::2].mean(axis=0), by_clone[1::2].mean(axis=0)])
    covariance = halves @ (products - np.outer(means, means))[:-1, :-1] @ halves.T
    if np.mean([tally.rounds for tally in tallies]) < LEAST_TURNS:
        return reward, np.nan
    return reward, float(covariance[0, 1] / np.sqrt(max(covariance[0, 0] * covariance[1, 1], 1e-12)))


def _weights(tally: Tally) -> np.ndarray:
    """Regress a clone's log-policy, less the advantage of later entropy, on the advantages of the terms.

    The simulation and the experts' own training both leave noise in the advantages, most of all for rare events, whose
    weights least squares would shrink. So we take it out of the moments, by limited-information maximum likelihood:
    the gap between alternate rounds gives its shape, and the reward that fits best gives its size.
    """
    rounds = max(int(tally.rounds), 1)
    terms = len(tally.products) - 1
    free = terms - tally.reward.view.anchored
    target = tally.gradients[..., -1:] - tally.gradients[..., -2:-1]
    even, odd = np.concatenate([tally.gradients[..., :free], target], axis=-1) / rounds
    ratio = rounds // 2 / (rounds - rounds // 2)  # Of odd rounds to even ones.
    gap = (ratio * even - odd) / np.sqrt(ratio or 1)

    metric = tally.fisher / rounds + DAMPING * np.eye(len(tally.fisher))
    moments, noise = (each.T @ np.linalg.solve(metric, each) for each in (even + odd, gap))
    moments += RIDGE * np.eye(len(moments))
    misfit = 1 / max(np.linalg.eigvals(np.linalg.solve(moments, noise)).real.max(), 1e-12)
    # Near 1 the fit is exact or a term moves no choice, and there is only noise to amplify.
    moments -= np.clip(2 * (misfit - 1), 0, MOST_REMOVED * misfit) * noise
    return np.pad(np.linalg.solve(moments[:-1, :-1], moments[:-1, -1]), (0, terms - free))


_advantages = jax.jit(advantages)


@eqx.filter_jit
def _describe(reward: RewardNetwork, clone: Policy, hinges: Any, rollout: Rollout) -> tuple[Array, ...]:
    view, steps, one = clone.view, rollout[clone.role], jnp.ones(1, jnp.float32)
    inputs = view.policy_input(clone.role, scenes(rollout, slice(-1)))
    log_policy, entropy = clone.chooser.assess(inputs, steps.actions)
    states = joined(view.state_input(clone.role, scenes(rollout)), one)
    basis = joined(states, jax.nn.relu(states @ hinges)) * steps.present[..., None]
    return inputs, joined(reward.inputs(rollout), one, entropy[..., None]), basis, log_policy + entropy


@jax.jit
def _gradients(chooser: Chooser, inputs: Any, actions: Any, gains: Any) -> Array:
    weights, rebuilt = ravel_pytree(chooser)
    _, pull_back = jax.vjp(lambda weights: rebuilt(weights).assess(inputs, actions)[0], weights)
    return jax.lax.map(lambda column: pull_back(column)[0], gains.T).T / len(gains)


@jax.jit
def _fisher(chooser: Chooser, inputs: Any, actions: Any) -> Array:
    weights, rebuilt = ravel_pytree(chooser)
    score = jax.grad(lambda weights, seen, action: rebuilt(weights).assess(seen, action)[0])
    scores = jax.vmap(score, in_axes=(None, 0, 0))(weights, inputs, actions)
    return jnp.einsum("np,nq->pq", scores, scores) / len(scores)
