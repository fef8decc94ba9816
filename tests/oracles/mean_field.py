"""Mean-field games in plain NumPy, period by period, and a family of random ones."""

from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp, softmax, xlogy


def judge(policy, *, initial, reward, transition, discount=1.0, crowd="states", terminal=None, temperature=0.0, **_):
    """A policy's flow, return and exploitability, and the soft response to that flow. Types are a leading axis."""
    flow, rules = [np.asarray(initial, float)], []
    for time, chances in enumerate(policy):
        choices = flow[-1][..., None] * chances
        seen = choices if crowd == "choices" else flow[-1]
        rules.append([np.asarray(rule(time, seen) if callable(rule) else rule) for rule in (reward, transition)])
        flow.append((choices[..., None] * rules[-1][1]).sum((-3, -2)))
    best = own = earned = np.zeros_like(flow[0]) if terminal is None else np.asarray(terminal(flow[-1]))
    response = []
    for chances, (payoff, moves) in zip(policy[::-1], rules[::-1], strict=True):
        q, own_q, earned_q = (payoff + discount * (moves * v[..., None, None, :]).sum(-1) for v in (best, own, earned))
        own, earned = ((chances * np.where(chances > 0, values, 0)).sum(-1) for values in (own_q, earned_q))
        own -= temperature * xlogy(chances, chances).sum(-1)
        best = temperature * logsumexp(q / temperature, -1) if temperature else q.max(-1)
        response.insert(0, softmax(q / (temperature or 1), -1))
    return SimpleNamespace(
        flow=np.array(flow),
        expected_return=(flow[0] * earned).sum(-1),
        exploitability=(flow[0] * (best - own)).sum(-1),
        response=np.array(response),
    )


def random_game(seed, states, actions, horizon, strength=1.0, xp=np):
    """The arguments of a game with no structure, whose rewards and log chances are affine in the crowd.

    Every coefficient is normal; those of the crowd have deviation `strength`. `xp` is the array library to compute in.
    """
    generator = np.random.default_rng(seed)
    level, slope, logits, tilt = (generator.normal(size=(states, actions, *[states] * n)) for n in (0, 1, 1, 2))

    def transition(time, crowd):
        weights = xp.exp(logits + strength * (tilt @ crowd))
        return weights / weights.sum(-1, keepdims=True)

    return {
        "initial": generator.dirichlet(np.ones(states)),
        "actions": actions,
        "horizon": horizon,
        "discount": generator.choice([0.9, 0.99, 1.0]),
        "reward": lambda time, crowd: level + strength * (slope @ crowd),
        "transition": transition,
    }
