"""Bayesian inference, compiled."""
