import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

from populace import InputError, NotConverged, agents
from populace.learning.cloning import clone
from populace.learning.simulator import parameter
from populace.learning.views import View
from populace.learning.world import Settings
from populace.worlds import Role, Sight, Simulator

PRICE, PRIZE, DISCOUNT = 1.5, 6.0, 0.5


class Events(View):
    terms = ("bought", "won")

    def reward_state(self, role, scene):
        return scene[0].observations[..., 2:]


class Buyer(eqx.Module):
    """The soft optimum: nothing that it does changes later offers, so only the ticket's own worth counts."""

    def act(self, scene, key):
        worth = DISCOUNT * PRIZE * scene[0].observations[..., 0] - PRICE
        return jax.random.bernoulli(key, jax.nn.sigmoid(worth)).astype(jnp.int32)


class Lottery(Simulator):
    """A ticket is drawn a step after it is bought. The state: the odds on offer, the odds held, bought, and won."""

    roles = (Role("agent", ("agent",), 4, 2),)
    horizon: int = eqx.field(static=True, default=50)
    luck: float = parameter(1.0)

    def reset(self, key):
        return jnp.zeros(4).at[0].set(jax.random.uniform(key))

    def observe(self, state):
        return (Sight(state[None], jnp.ones(1, bool)),)

    def step(self, state, actions, key):
        (offer, draw), bought = jax.random.uniform(key, (2,)), actions[0][0]
        return jnp.stack([offer, bought * state[0], bought, draw < self.luck * state[1]]), [jnp.zeros(1)]

    def practise(self, actors, copies, seed, *, restart, progress):
        return Lottery().play(actors, copies, seed)

    def view(self):
        return Events(self.roles, "next-state")

    def settings(self):
        return Settings(copies=256, discount=DISCOUNT, hidden=(), reward_hidden=(), averaged=True)

    def scripted_actors(self):
        return {"buyer": [Buyer()]}


@pytest.fixture(scope="module")
def shown():
    return agents.record(Lottery(), "buyer", 256)


def test_a_prize_that_comes_later_and_by_luck_is_recovered(shown):
    found = agents.fit(Lottery(), shown, rounds=80).reward.coefficients()
    assert found == pytest.approx({"bought": -PRICE, "won": PRIZE}, rel=0.12)


def test_experts_are_judged_by_the_odds_that_they_practised_at():
    """Judged by the odds in the demonstrations, the prize would seem much smaller."""
    generous = Lottery(luck=3)
    fit = agents.fit(generous, agents.record(generous, "buyer", 256), rounds=80)
    assert fit.reward.coefficients() == pytest.approx({"bought": -PRICE, "won": PRIZE}, rel=0.12)
    assert fit.checks[0]["closure"] == pytest.approx(1, abs=0.15)


def test_clones_that_disagree_give_no_answer(shown, monkeypatch):
    def contrary_in_turn(view, role, rollout, hidden, seed, effort):
        flipped = tuple(steps._replace(actions=1 - steps.actions) for steps in rollout)
        return clone(view, role, flipped if seed % 2 else rollout, hidden, seed, effort)

    monkeypatch.setattr("populace.agents.estimators.clone", contrary_in_turn)
    with pytest.raises(NotConverged, match="no steady estimate"):
        agents.fit(Lottery(), shown, rounds=80)


def test_too_few_rounds_give_no_answer(shown):
    with pytest.raises(NotConverged, match="Raise `rounds`") as failure:
        agents.fit(Lottery(), shown, rounds=8)
    assert failure.value.result.to_dict()["roles"][0]["agreement"] is None


def test_a_reward_that_is_not_linear_is_refused(shown):
    with pytest.raises(InputError, match="linear reward"):
        agents.fit(Lottery(), shown, reward_hidden=8)
