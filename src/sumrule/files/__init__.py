"""Data files in, draws out."""

from sumrule.files.read import read_data
from sumrule.files.stan_csv import SamplerSettings, write_stan_csv
from sumrule.files.values import Value

__all__ = ["SamplerSettings", "Value", "read_data", "write_stan_csv"]
