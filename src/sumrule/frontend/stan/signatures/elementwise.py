"""Signatures of constants, of functions of scalars, and of those that apply to each element of a container."""

_INTEGER_THEN_REAL = (
    "int, T -> T; int[*], real|real[*] -> real[*]; int[*+1], V[*] -> V[*]; int[*+2], matrix[*] -> matrix[*]"
)
_REAL_THEN_INTEGER = (
    "T, int -> T; real|real[*], int[*] -> real[*]; V[*], int[*+1] -> V[*]; matrix[*], int[*+2] -> matrix[*]"
)
_TWO_INTEGERS = "int|int[*], int|int[*] -> int[*]"

SIGNATURES = {
    "e machine_precision negative_infinity not_a_number pi positive_infinity sqrt2 target": "-> real",
    "log2 log10": "-> real; T -> T",
    """Phi Phi_approx acos acosh asin asinh atan atanh cbrt ceil cos cosh digamma erf erfc exp exp2 expm1 floor inv
    inv_Phi inv_cloglog inv_erfc inv_logit inv_sqrt inv_square lambert_w0 lambert_wm1 lgamma log log1m log1m_exp
    log1m_inv_logit log1p log1p_exp log_inv_logit logit round sin sinh sqrt square std_normal_log_qf std_normal_qf
    tan tanh tgamma trigamma trunc""": "T -> T",
    "abs minus": "int[*] -> int[*]; T -> T",
    "plus": "int -> int; R -> R",
    """atan2 beta fdim fmax fmin fmod gamma_p gamma_q hypot lbeta lchoose lmultiply log_diff_exp log_falling_factorial
    log_inv_logit_diff log_modified_bessel_first_kind log_rising_factorial owens_t pow""": "real|T, real|T -> T",
    """bessel_first_kind bessel_second_kind binary_log_loss lmgamma modified_bessel_first_kind
    modified_bessel_second_kind""": _INTEGER_THEN_REAL,
    "ldexp": _REAL_THEN_INTEGER,
    "falling_factorial rising_factorial": f"{_TWO_INTEGERS}; {_REAL_THEN_INTEGER}",
    "choose": _TWO_INTEGERS,
    "add subtract elt_multiply elt_divide": "int, int -> int; real|M, real|M -> M",
    "divide": "int, int -> int; R, real -> R; real, M -> M",
    "modulus logical_and logical_or": "int, int -> int",
    "logical_negation": "int -> int",
    "logical_eq logical_neq logical_lt logical_lte logical_gt logical_gte": "int, int -> int; real, real -> int",
    "fma": "real|M, real|M, real|M -> M",
    "step": "real -> real",
    "int_step": "int|real -> int",
    "is_inf is_nan": "real -> int",
    "to_int": "int[*] -> int[*]; data real[*] -> int[*]",
    "inc_beta inv_inc_beta": "real, real, real -> real",
    "hypergeometric_1F0": "real, real -> real",
    "hypergeometric_2F1": "real, real, real, real -> real",
    "hypergeometric_3F2 hypergeometric_pFq": "sequence, sequence, real -> real",
}
