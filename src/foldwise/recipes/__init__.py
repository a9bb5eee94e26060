"""Recipes: roles, selectors, formulas and steps."""
