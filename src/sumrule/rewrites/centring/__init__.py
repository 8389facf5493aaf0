"""Coordinates in which a hierarchy has no funnel, whichever way it was written."""

from sumrule.rewrites.centring.coordinates import Coordinates, recentred

__all__ = ["Coordinates", "recentred"]
