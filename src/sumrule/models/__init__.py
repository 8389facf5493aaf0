"""What both front ends make, and what inference works on: named sites on one graph."""

from sumrule.models.model import Model
from sumrule.models.sites import Factor, Labels, Observed, Site, Tracked, Unknown

__all__ = ["Factor", "Labels", "Model", "Observed", "Site", "Tracked", "Unknown"]
