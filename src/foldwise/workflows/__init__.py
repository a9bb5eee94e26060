"""Workflows: a recipe, a model and adjustments, fitted as one."""
