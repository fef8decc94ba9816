"""From a panel to what an estimator needs. `gathering.gather` is the way in."""
