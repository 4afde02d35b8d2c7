"""Arrow's types, batches and arrays."""
