"""Splits: row indices over one shared frame."""
