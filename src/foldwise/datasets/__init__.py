"""Data sets shipped with the package."""
