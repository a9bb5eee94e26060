"""Searches that propose candidates to the loop, and workflows that tune themselves."""
