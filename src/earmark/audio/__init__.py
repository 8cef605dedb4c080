"""Decode and resample recordings."""
