"""Distributions made from other distributions."""

from sumrule.distributions.derived.censored import Censored
from sumrule.distributions.derived.mixture import Mixture
from sumrule.distributions.derived.ordered import Ordered
from sumrule.distributions.derived.truncated import Truncated

__all__ = ["Censored", "Mixture", "Ordered", "Truncated"]
