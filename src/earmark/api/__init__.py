"""The public Python face. The package re-exports it."""
