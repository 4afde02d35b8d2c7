"""The fitted model, and its files."""
