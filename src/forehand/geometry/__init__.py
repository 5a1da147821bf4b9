"""Poses, shapes, clouds, the pinhole camera, registration and the SIMD type."""
