"""Heads: what turns a backbone's maps into losses and detections."""
