"""A formula's likelihood fit, with its error bars and checks. `fitting.fit_formula` is the way in."""
