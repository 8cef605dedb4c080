"""Speaker recognition with calibrated scores."""
