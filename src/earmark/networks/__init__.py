"""Torch definitions. Imported only to train, export or run on a GPU."""

VARIANCE_FLOOR = 1e-10  # Keeps the gradient of the deviation finite on a constant channel.
