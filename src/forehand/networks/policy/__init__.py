"""The closed-loop policy: DP3 with movement-trend guidance."""
