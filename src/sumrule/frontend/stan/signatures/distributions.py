"""Signatures of the distributions. The functions of a family derive from its row."""

from collections.abc import Iterator

_ALL = "cdf lcdf lccdf rng"

# Families vectorised in every argument: the variate and the parameters, then what there is beside the density.
_UNIVARIATE = {
    "bernoulli poisson yule_simon": ("ints, reals", _ALL),
    "bernoulli_logit poisson_log": ("ints, reals", "rng"),
    "binomial": ("ints, ints, reals", _ALL),
    "binomial_logit": ("ints, ints, reals", ""),
    "beta_binomial": ("ints, ints, reals, reals", _ALL),
    "beta_neg_binomial": ("ints, reals, reals, reals", _ALL),
    "discrete_range": ("ints, ints, ints", _ALL),
    "neg_binomial neg_binomial_2": ("ints, reals, reals", _ALL),
    "neg_binomial_2_log": ("ints, reals, reals", "rng"),
    "std_normal": ("reals", _ALL),
    "chi_square exponential inv_chi_square rayleigh": ("reals, reals", _ALL),
    """beta cauchy double_exponential frechet gamma gumbel inv_gamma logistic lognormal normal pareto
    scaled_inv_chi_square uniform von_mises weibull""": ("reals, reals, reals", _ALL),
    "beta_proportion": ("reals, reals, reals", "lcdf lccdf rng"),
    "loglogistic": ("reals, reals, reals", "cdf rng"),
    "exp_mod_normal pareto_type_2 skew_double_exponential skew_normal student_t": ("reals, reals, reals, reals", _ALL),
}
UNIVARIATE = " ".join(_UNIVARIATE)


def _wiener(*counts: int) -> str:
    """Calls with so many arguments, all reals or all vectors, and perhaps a tolerance after them."""
    return "; ".join(
        ", ".join([kind] * count) + tolerance
        for count in counts
        for kind in ("real", "vector")
        for tolerance in ("", ", data real")
    )


# The other families: the arguments of the density, then the signatures of `_rng`, if it has one.
_OTHERS = {
    "hypergeometric": ("int, int, int, int", "int, int, int -> int"),
    "categorical categorical_logit": ("ints, vector", "vector -> int"),
    "ordered_logistic": ("int, real, vector; int[], vector, vector|vector[]", "real, vector -> int"),
    "ordered_probit": ("int, real, vector; int[], real|vector, vector|vector[]", "real, vector -> int"),
    "multinomial multinomial_logit dirichlet_multinomial": ("int[], vector", "vector, int -> int[]"),
    "dirichlet": ("vectors, vectors", "vector -> vector"),
    "multi_normal multi_normal_cholesky": (
        "vectors, vectors, matrix",
        "V, matrix -> vector; V[], matrix -> vector[]",
    ),
    "multi_normal_prec": ("vectors, vectors, matrix", ""),
    "multi_student_t multi_student_t_cholesky": (
        "vectors, real, vectors, matrix",
        "real, V, matrix -> vector; real, V[], matrix -> vector[]",
    ),
    "multi_gp multi_gp_cholesky": ("matrix, matrix, vector", ""),
    "gaussian_dlm_obs": ("matrix, matrix, matrix, vector|matrix, matrix, vector, matrix", ""),
    "lkj_corr lkj_corr_cholesky": ("matrix, real", "int, real -> matrix"),
    "lkj_cov": ("matrix, vector, vector, real", ""),
    "wishart wishart_cholesky inv_wishart inv_wishart_cholesky": ("matrix, real, matrix", "real, matrix -> matrix"),
    "wiener": (f"reals, reals, reals, reals, reals; {_wiener(6, 8)}", ""),
    "bernoulli_logit_glm": (
        "ints, matrix, real|vector, vector; int[], row_vector, real|vector, vector",
        "matrix|row_vector, vector, vector -> int[]",
    ),
    "binomial_logit_glm": (
        "ints, ints, matrix, real|vector, vector; int[], int[], row_vector, real|vector, vector",
        "",
    ),
    "poisson_log_glm": ("ints, matrix, real|vector, vector; int[], row_vector, real|vector, vector", ""),
    "neg_binomial_2_log_glm": (
        "ints, matrix, real|vector, vector, real; int[], row_vector, real|vector, vector, real",
        "",
    ),
    "categorical_logit_glm": ("ints, matrix|row_vector, vector, matrix", ""),
    "ordered_logistic_glm": ("ints, matrix|row_vector, vector, vector", ""),
    "normal_id_glm": (
        "real|vector, matrix, real|vector, vector, real|vector; vector, row_vector, real|vector, vector, real|vector",
        "",
    ),
}


def _returning_real(calls: str) -> str:
    return calls.replace(";", " -> real;") + " -> real"


def _family(name: str, arguments: str, rng: str, tails: list[str]) -> Iterator[tuple[str, str]]:
    for suffix in ("lpmf" if arguments.startswith("int") else "lpdf", *tails):
        yield f"{name}_{suffix}", _returning_real(arguments)
    if rng:
        yield f"{name}_rng", rng


def _vectorised_rng(arguments: str) -> str:
    """Scalars give one draw, and any container gives an array of them."""
    variate, _, parameters = arguments.partition(", ")
    draw = variate.removesuffix("s")
    one = f"{parameters.replace('ints', 'int').replace('reals', 'real')} -> {draw}"
    return f"{one}; {parameters} -> {draw}[]" if parameters else one


def _families() -> Iterator[tuple[str, str]]:
    for names, (arguments, suffixes) in _UNIVARIATE.items():
        rng = _vectorised_rng(arguments) if "rng" in suffixes else ""
        for name in names.split():
            yield from _family(name, arguments, rng, suffixes.removesuffix("rng").split())
    for names, (arguments, rng) in _OTHERS.items():
        for name in names.split():
            yield from _family(name, arguments, rng, [])


SIGNATURES = {
    **dict(_families()),
    "wiener_lcdf_unnorm wiener_lccdf_unnorm": _returning_real(_wiener(5, 8)),
    "hmm_marginal": "matrix, matrix, vector -> real",
    "hmm_latent_rng": "matrix, matrix, vector -> int[]",
    "hmm_hidden_state_prob": "data matrix, data matrix, data vector -> matrix",
}
