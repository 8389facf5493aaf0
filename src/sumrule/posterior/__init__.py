"""What inference gives back: one face, whatever the route behind it."""

from sumrule.posterior.estimate import Estimate
from sumrule.posterior.marginal import Marginal
from sumrule.posterior.posterior import Posterior
from sumrule.posterior.sampled import SampledSource
from sumrule.posterior.source import Source
from sumrule.posterior.summary import Summary

__all__ = ["Estimate", "Marginal", "Posterior", "SampledSource", "Source", "Summary"]
