import numpy as np
import optax

from populace.learning.adam import Adam


def test_adam_takes_the_steps_of_optax():
    rng = np.random.default_rng(0)
    theirs = {"weights": rng.normal(size=(3, 4)).astype("f4")}
    ours, optimiser = Adam({"weights": theirs["weights"].copy()}), optax.adam(0.01)
    state = optimiser.init(theirs)
    for _ in range(20):
        gradients = {"weights": rng.normal(size=(4, 3)).T}
        ours.step(gradients, 0.01)
        updates, state = optimiser.update(gradients, state)
        theirs = optax.apply_updates(theirs, updates)
    np.testing.assert_allclose(ours.parameters["weights"], theirs["weights"], atol=1e-5)
