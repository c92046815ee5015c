"""Recipes: each one a detector, in one file."""
