"""A job's options: declared, parsed, checked and given their defaults."""
