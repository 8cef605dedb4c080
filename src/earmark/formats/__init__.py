"""Read and write the field's files."""
