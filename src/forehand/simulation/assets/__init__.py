"""Endless objects of each category, at real sizes and in separate splits, and users' own."""
