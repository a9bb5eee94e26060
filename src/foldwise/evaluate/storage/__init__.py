"""Cells and results on disk."""
