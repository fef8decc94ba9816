"""Rewards with no formula, and the estimators that are not a plain likelihood fit. `fitting` is the way in."""
