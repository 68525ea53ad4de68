"""Fast Bayesian variable screening."""
