"""A fitted model, solved with and without a change. `predict.predict` is the way in."""
