"""Model folders, named models and downloads."""
