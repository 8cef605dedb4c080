"""Turn vectors into calibrated scores."""
