"""Bridges to scikit-learn."""
