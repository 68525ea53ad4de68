"""From the user's table to the design that the core reads."""
