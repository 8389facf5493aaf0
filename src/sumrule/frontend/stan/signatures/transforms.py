"""Signatures of the constraining transforms, when they are called as functions."""

_ONE_BOUND = "T, real|T -> T"
_TWO_BOUNDS = "T, real|T, real|T -> T"
_VECTOR = "vector[*] -> vector[*]"
_MATRIX = "matrix[*] -> matrix[*]"
_FLATTEN = "matrix[*] -> vector[*]"

# The transforms: the signatures of `_constrain` and `_jacobian`, then those of `_unconstrain`.
_TRANSFORMS = {
    "lower_bound upper_bound": (_ONE_BOUND, _ONE_BOUND),
    "lower_upper_bound offset_multiplier": (_TWO_BOUNDS, _TWO_BOUNDS),
    "ordered positive_ordered simplex unit_vector": (_VECTOR, _VECTOR),
    "sum_to_zero": (f"{_VECTOR}; {_MATRIX}", f"{_VECTOR}; {_MATRIX}"),
    "stochastic_column stochastic_row": (_MATRIX, _MATRIX),
    "cholesky_factor_corr corr_matrix cov_matrix": ("vector[*], int -> matrix[*]", _FLATTEN),
    "cholesky_factor_cov": ("vector[*], int, int -> matrix[*]", _FLATTEN),
}

SIGNATURES = {
    f"{name}_{suffix}": signatures
    for names, (forward, back) in _TRANSFORMS.items()
    for name in names.split()
    for suffix, signatures in (("constrain", forward), ("jacobian", forward), ("unconstrain", back))
}
