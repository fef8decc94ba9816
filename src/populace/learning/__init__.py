"""Learning from samples, for no world in particular: networks, the policy learner and the adversarial loop."""
