"""Procedural assets, the MuJoCo world and the simulated depth sensor."""
