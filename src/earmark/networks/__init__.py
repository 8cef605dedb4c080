"""Torch definitions. Imported only to train, export or run on a GPU."""
