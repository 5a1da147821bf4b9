"""Networks that say where an object should end up."""
