"""Choice likelihoods: finding the maximum, what is identified, and error bars. Plain NumPy, for any logit model."""
