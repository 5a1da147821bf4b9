"""Teaching, running and evaluating skills."""
