"""The estimators and functions that give the algorithms scikit-learn's interface."""
