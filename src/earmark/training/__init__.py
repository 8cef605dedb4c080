"""Train and export networks."""
