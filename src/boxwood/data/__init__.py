"""Labelled pictures, however they are stored."""
