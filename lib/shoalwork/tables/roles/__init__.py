"""Deciding the role of each column: a feature, an identifier, a categorical code, or unused."""
