"""The ways to do the integral."""
