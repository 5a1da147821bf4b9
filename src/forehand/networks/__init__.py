"""Torch modules and their losses. Nothing here reads or writes a file."""
