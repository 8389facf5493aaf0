"""Signatures of the built-ins whose first argument is a function of the user's."""

_ODE = "real, vector, ... -> vector"
_TOLERANCES = "data real, data real, int"
_PACKED = "real[], data real[], data int[]"  # Parameters, real data and integer data, as the older solvers take them.
_PACKED_ODE = f"real, real[], {_PACKED} -> real[]"
_PACKED_SYSTEM = "vector, vector, data real[], data int[]"

# What the user's function must be, then the signatures of the arguments after it. `...` is passed on to it.
SIGNATURES = {
    "ode_rk45 ode_ckrk ode_adams ode_bdf": (_ODE, "vector, real, real[], ... -> vector[]"),
    "ode_rk45_tol ode_ckrk_tol ode_adams_tol ode_bdf_tol": (
        _ODE,
        f"vector, real, real[], {_TOLERANCES}, ... -> vector[]",
    ),
    "ode_adjoint_tol_ctl": (
        _ODE,
        "vector, real, real[], data real, data vector, data real, data vector, data real, data real, "
        "int, int, int, int, int, ... -> vector[]",
    ),
    "integrate_ode_rk45 integrate_ode_adams integrate_ode_bdf": (
        _PACKED_ODE,
        f"""real[], real, real[], {_PACKED} -> real[,];
        real[], real, real[], {_PACKED}, data real, data real, data real -> real[,]""",
    ),
    "solve_newton solve_powell": ("vector, ... -> vector", "vector, ... -> vector"),
    "solve_newton_tol solve_powell_tol": ("vector, ... -> vector", f"vector, {_TOLERANCES}, ... -> vector"),
    "algebra_solver algebra_solver_newton": (
        f"{_PACKED_SYSTEM} -> vector",
        f"{_PACKED_SYSTEM} -> vector; {_PACKED_SYSTEM}, data real, data real, data real -> vector",
    ),
    "integrate_1d": (
        f"real, real, {_PACKED} -> real",
        f"real, real, {_PACKED} -> real; real, real, {_PACKED}, data real -> real",
    ),
    "integrate_1d_double_exponential integrate_1d_gauss_kronrod": (
        "real, real, ... -> real",
        "real, real, ... -> real",
    ),
    "integrate_1d_double_exponential_tol integrate_1d_gauss_kronrod_tol": (
        "real, real, ... -> real",
        f"real, real, {_TOLERANCES}, ... -> real",
    ),
    "reduce_sum reduce_sum_static": ("E[*+1], int, int, ... -> real", "E[*+1], int, ... -> real"),
    "map_rect": (f"{_PACKED_SYSTEM} -> vector", "vector, vector[], data real[,], data int[,] -> vector"),
}
