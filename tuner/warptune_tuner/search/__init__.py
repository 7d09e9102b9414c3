"""Chooses which candidates to try."""
