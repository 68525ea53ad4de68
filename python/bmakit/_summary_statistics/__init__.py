"""From cross-products or z scores to correlations that a search can safely use."""
