"""Steps that make columns comparable."""
