"""Metrics and curves, a file a family."""
