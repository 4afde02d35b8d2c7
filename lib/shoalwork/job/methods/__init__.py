"""One record for each method."""
