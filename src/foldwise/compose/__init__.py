"""Workflows made of workflows: branches, ensembles, feature selection, adjustments."""
