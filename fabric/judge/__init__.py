"""Reach against intent: the findings and the verdict."""
