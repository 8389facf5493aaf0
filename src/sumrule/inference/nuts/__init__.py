"""The No-U-Turn sampler (Hoffman and Gelman 2014), in its multinomial form (Betancourt 2017)."""

from sumrule.inference.nuts.sampler import sample

__all__ = ["sample"]
