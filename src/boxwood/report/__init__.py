"""Drawings for people to look at."""
