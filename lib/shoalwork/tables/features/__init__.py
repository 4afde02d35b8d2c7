"""From columns to blocks of numbers."""
