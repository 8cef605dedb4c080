"""Turn features into vectors, without torch."""
