"""Rewards with no formula, and the estimators that are not a plain likelihood fit.

`methods.fit_by_method` is the way in. The default (`averaging`) weighs simple and rich rewards by their evidence.
`mfirl`, `mf_airl` and `plirl` train a network or a formula as Chen's thesis defines them.
"""
