"""The result of a fit, and all that follows from it."""
