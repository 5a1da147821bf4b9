"""Tasks, layouts and the goal states that a network learns from."""
