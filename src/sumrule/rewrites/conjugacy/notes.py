"""A conjugate update in the words of a textbook."""

from collections.abc import Sequence

import numpy as np

from sumrule.distributions import Beta, Distribution
from sumrule.rewrites.conjugacy.pairs import Update
from sumrule.rewrites.conjugacy.powers import RootOfGamma
from sumrule.rewrites.conjugacy.textbook import LOG, LOG_COMPLEMENT
from sumrule.rewrites.terms import Term
from sumrule.rewrites.words import listed

_MOST_SHOWN = 6  # Numbers in one parameter.


def spoken(family: Distribution, name: str) -> str:
    """Such as "Beta(8, 4)", or only "Beta" if its parameters are unknown or many."""
    nodes, words = family.nodes(), family.name
    if isinstance(family, RootOfGamma):
        power, nodes = float(family.power.value), nodes[:2]
        words = "InverseGamma" if power < 0 else "Gamma"
    if all(not node.free and node.size <= _MOST_SHOWN and node.ndim < 2 for node in nodes):
        values = [", ".join(f"{x:.6g}" for x in node.value.flat) for node in nodes]
        words += f"({', '.join(f'[{x}]' if node.shape else x for x, node in zip(values, nodes, strict=True))})"
    return f"{words} for {name}^{abs(power):g}" if isinstance(family, RootOfGamma) else words


def _evidence(update: Update, terms: Sequence[Term], posterior: Distribution) -> str:
    successes, failures = update.found.of(LOG), update.found.of(LOG_COMPLEMENT)
    statements = [term.statement for term in terms]
    if isinstance(posterior, Beta) and not any(node.free or node.shape for node in (successes, failures)):
        trials = float(successes.value + failures.value)
        return f"{float(successes.value):.12g} success{'es' * bool(successes.value != 1)} in {trials:.12g}"
    if not terms:
        return "no data"
    sites = listed(term.name for term in terms)
    if not all(statements):
        return f"the terms of {sites}"
    weights = np.concatenate([term.weights.ravel() for term in terms])
    count = int(weights.sum() if (weights % 1 == 0).all() else np.count_nonzero(weights))  # Folded rows are weights.
    families = listed(statement.distribution.name for statement in statements if statement)
    return f"{count:,} {families} value{'s' * (count != 1)}{f' of {sites}' * (sites != 'target')}"


def note(update: Update, terms: Sequence[Term], posterior: Distribution, given: Sequence[str]) -> str:
    """``terms`` are all but the prior's, and ``given`` names the unknowns on which the result depends."""
    name = update.site.name
    prior = spoken(update.prior, name) if update.prior else "a flat prior"
    if update.prior and "(" not in prior:
        prior = f"its {prior} prior"
    members = update.site.variable.size // int(np.prod(posterior.event_shape))  # type: ignore[arg-type]
    each = f" in each of its {members:,} {'rows' if posterior.event_shape else 'elements'}" if members > 1 else ""
    result = f"{spoken(posterior, name)}{each}{f', given {listed(given)}' if given else ''}"
    return f"{name}: {prior} and {_evidence(update, terms, posterior)} give {result}."
