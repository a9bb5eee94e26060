"""Plots, on plotnine."""
