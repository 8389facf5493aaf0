"""Probability distributions, each declared once. Importing the families enters them in ``base.STAN_FAMILIES``."""

from sumrule.distributions.base import Distribution as Distribution
from sumrule.distributions.continuous import *  # noqa: F403
from sumrule.distributions.derived import *  # noqa: F403
from sumrule.distributions.discrete import *  # noqa: F403
from sumrule.distributions.multivariate import *  # noqa: F403
