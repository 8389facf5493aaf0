"""The terms that rules work on. They are defined beside the model, which sums out discrete unknowns by itself."""

from sumrule.models.terms import Statement, Term, split, summands

__all__ = ["Statement", "Term", "split", "summands"]
