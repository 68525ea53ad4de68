"""The fitting side of the non-Gaussian families."""
