"""Turn samples into features."""
