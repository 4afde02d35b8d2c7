"""What each column is for: a feature, a key, a code or nothing."""
