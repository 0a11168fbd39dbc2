"""Prompt sets, and the action spaces that lead to them."""
