"""What a search explores: the design, the prior and the space of models."""
