"""Arms and cameras, as a skill sees them."""
