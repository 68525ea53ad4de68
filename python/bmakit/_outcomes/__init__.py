"""The results of a non-Gaussian fit: its parameters, predictions and scores."""
