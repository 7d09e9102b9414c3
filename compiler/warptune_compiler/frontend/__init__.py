"""Spec text to graph."""
