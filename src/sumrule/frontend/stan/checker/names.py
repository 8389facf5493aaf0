"""Finds the function that a name means: its older spellings, its suffix, and where that suffix may be used."""

from sumrule.errors import ModelError, Span, did_you_mean
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.signatures import BUILT_INS
from sumrule.frontend.stan.signatures.unbuilt import refuse_if_unbuilt

DENSITY_SUFFIXES = ("_lpmf", "_lpdf")
UNNORMALISED_SUFFIXES = ("_lupdf", "_lupmf")
TAIL_SUFFIXES = ("_cdf", "_lcdf", "_lccdf")

_RENAMED = {
    "binomial_coefficient_log": "lchoose",
    "cov_exp_quad": "gp_exp_quad_cov",
    "fabs": "abs",
    "get_lp": "target",
    "integrate_ode": "integrate_ode_rk45",
    "multiply_log": "lmultiply",
}
# An older suffix and what it became. Older programs define their own distributions under the older ones.
_OLD_SUFFIXES = (("_ccdf_log", "_lccdf"), ("_cdf_log", "_lcdf"), ("_log", "_lpdf"), ("_log", "_lpmf"))


def is_function(name: str, scope: Scope) -> bool:
    return name in scope.functions or name in BUILT_INS


def uses_target(name: str) -> bool:
    return name == "target" or name.endswith("_lp")


def adjusts_jacobian(name: str, scope: Scope) -> bool:
    """Older programs have plain functions named ``*_jacobian``, so the ending alone does not tell."""
    return name in scope.adjusting or (name.endswith("_jacobian") and name in BUILT_INS)


def normalised(name: str) -> str:
    """``normal_lpdf`` for ``normal_lupdf``, and any other name as it is."""
    return f"{name[:-6]}_lp{name[-2:]}" if name.endswith(UNNORMALISED_SUFFIXES) else name


def current_name(written: str, span: Span, scope: Scope) -> str:
    """The name under which a called function is known."""
    name = normalised(written)
    if name in scope.variables and name not in BUILT_INS:
        raise ModelError(f"'{name}' is a variable, not a function.", span, "Index with [ ], and multiply with *.")
    if is_function(name, scope):
        return name
    name = _RENAMED.get(name, name)
    for candidate in [name, *(name.removesuffix(old) + new for old, new in _OLD_SUFFIXES if name.endswith(old))]:
        if is_function(candidate, scope):
            return candidate
        refuse_if_unbuilt(candidate, span)
    family = name.rpartition("_")[0]
    siblings = [family + end for end in (*DENSITY_SUFFIXES, *TAIL_SUFFIXES, "_rng") if is_function(family + end, scope)]
    hint = f"'{family}' has {', '.join(siblings)}." if siblings else did_you_mean(name, [*scope.functions, *BUILT_INS])
    raise ModelError(f"There is no function '{written}'.", span, hint)


def family_functions(family: str, suffixes: tuple[str, ...], scope: Scope) -> list[str]:
    """The names of a distribution's functions with these suffixes, or with their older forms."""
    names = [family + suffix for suffix in suffixes if is_function(family + suffix, scope)]
    older = [family + old for old, new in _OLD_SUFFIXES if new in suffixes and family + old in scope.functions]
    return names + older[:1]


def densities(family: str, span: Span, scope: Scope) -> list[str]:
    """The names that ``~ family(...)`` may mean."""
    if names := family_functions(family, DENSITY_SUFFIXES, scope):
        return names
    refuse_if_unbuilt(f"{family}_lpmf", span)
    known = [name[:-5] for name in [*scope.functions, *BUILT_INS] if name.endswith(DENSITY_SUFFIXES)]
    hint = did_you_mean(family, known)
    if family.endswith(TAIL_SUFFIXES):
        hint = f"To add it to the log density, write 'target += {family}(y | ...)'."
    elif family.endswith((*DENSITY_SUFFIXES, *UNNORMALISED_SUFFIXES)):
        hint = f"After '~', leave out the suffix: '{family.rpartition('_')[0]}'."
    elif family in scope.functions:
        hint = f"Name the function '{family}_lpdf' or '{family}_lpmf'."
    raise ModelError(f"There is no distribution '{family}'.", span, hint)


def check_notation(written: str, count: int, notation: str, span: Span) -> None:
    """Check the '|' after the first of ``count`` arguments. Older programs give a ``_cdf`` a comma."""
    conditional = written.endswith((*DENSITY_SUFFIXES, *UNNORMALISED_SUFFIXES, *TAIL_SUFFIXES))
    if notation == "|" and not conditional:
        raise ModelError(f"'{written}' is not a probability function, so it takes no '|'.", span, "Use a comma.")
    if notation != "|" and conditional and count > 1 and not written.endswith("_cdf"):
        raise ModelError(f"'{written}' needs a '|' after its first argument.", span, f"Write '{written}(y | ...)'.")


def check_placement(name: str, span: Span, scope: Scope) -> None:
    """Check that a function whose name gives it an effect is used where that effect is allowed."""
    block = scope.block
    if name.endswith("_rng"):
        if scope.in_outer_size:
            raise ModelError(f"The size of a block's variable cannot be drawn by '{name}'.", span)
        allowed = block in ("transformed data", "generated quantities") or scope.within_function("_rng")
        places = "in transformed data, in generated quantities and in functions named *_rng"
    elif uses_target(name):
        allowed = block in ("transformed parameters", "model") or scope.within_function("_lp")
        places = "in the model block, in transformed parameters and in functions named *_lp"
    elif adjusts_jacobian(name, scope):
        allowed = block == "transformed parameters" or scope.within_function("_jacobian")
        places = "in transformed parameters and in functions named *_jacobian"
    elif name.endswith(UNNORMALISED_SUFFIXES):
        allowed = block == "model" or scope.within_function("_lp", *DENSITY_SUFFIXES)
        places = "in the model block and in functions named *_lpdf, *_lpmf or *_lp"
    else:
        return
    if not allowed:
        raise ModelError(f"'{name}' can be used only {places}.", span)
