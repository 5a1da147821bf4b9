"""Scenes, collision checking, search, the proof and timing."""
