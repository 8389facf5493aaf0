"""The types that the checker gives, and the tree that it hands on."""

import pytest

from sumrule.frontend.stan import tree
from sumrule.frontend.stan.checker import check
from sumrule.frontend.stan.signatures import BUILT_INS, HIGHER_ORDER, callback_signature, signatures
from sumrule.frontend.stan.signatures.patterns import VARIABLES
from sumrule.frontend.stan.signatures.unbuilt import FEATURE_OF
from sumrule.frontend.stan.types import BASIC_TYPES, INT, REAL

DECLARED = """
    data { int n; real x; array[2] int ns; array[2] real xs; array[2, 2] int grid; tuple(int, vector[2]) pair; }
    parameters { real p; vector[2] v; row_vector[2] r; matrix[2, 2] m;
                 array[2] vector[2] vs; array[2] matrix[2, 2] ms; }
"""


def model(body, functions=""):
    return check(f"functions {{ {functions} }} {DECLARED} model {{ {body} }}").model


def value(code, functions=""):
    return model(f"print({code});", functions)[0].parts[0]


@pytest.mark.parametrize(
    ("expected", "codes"),
    [
        ("int", "n / 2; n %/% 2; -n; abs(n); p > 0; !n; sum(ns); max(n, 1); grid[1][2]; pair.1; size(vs); n ? 1 : 2"),
        ("real", "n ^ 2; n / 2.; r * v; m[1, 2]; ms[1, 1, 1]; exp(n); mean(ns); n ? 1 : p; log2(); fma(1, 2, 3)"),
        ("real", "quad_form(m, v); log_sum_exp(v); normal_lpdf(ns | v, 1); poisson_lcdf(ns | 1); target()"),
        ("vector", r"m * v; m \ v; r'; m[, 1]; v[ns]; vs[1]; pair.2; 1 ./ v; v .^ 2; fma(v, 1, v); softmax(v); +v"),
        ("row_vector", "r * m; r / m; m[1]; m[1, 2:]; [1, p]; []; append_col(1, r); bessel_first_kind(ns, r)"),
        ("matrix", "v * r; m / m; m[ns]; m[:, ns]; [r, [1, 2]]; to_matrix(grid); pow(2, m); ldexp(m, grid)"),
        ("array[] int", "ns[ns]; grid[, 1]; {1, n}; append_array(ns, ns); to_array_1d(grid); choose(ns, 2); dims(m)"),
        ("array[] real", "vs[:, 1]; {1, p}; append_array(ns, xs); sqrt(ns); hypot(ns, xs); ms[ns, 1, 1]"),
        ("array[] vector", "ms[:, :, 1]; rep_array(v, 2); exp(vs); head(vs, 1); cov_matrix_unconstrain(ms)"),
        ("array[,,] int", "rep_array(ns, 1, 2); {grid}"),
        ("tuple(matrix, vector, matrix)", "svd(m); (m, v, m)"),
        ("array[] tuple(real, real)", "{(1, p), (p, 1)}"),
    ],
)
def test_types_of_expressions(expected, codes):
    assert {code: str(value(code).type) for code in codes.split(";")} == dict.fromkeys(codes.split(";"), expected)


def test_a_draw_is_an_array_if_any_parameter_is_a_container():
    draws = "normal_rng(0, 1), normal_rng(r, 1), binomial_rng(ns, .5), std_normal_rng(), multi_normal_rng(r, m)"
    parts = check(f"{DECLARED} generated quantities {{ print({draws}); }}").generated_quantities[0].parts
    assert [str(part.type) for part in parts] == ["real", "array[] real", "array[] int", "real", "vector"]


def test_operators_become_built_ins():
    names = {"r / m": "mdivide_right", "m / 2": "divide", "n %/% 2": "divide", "v .^ v": "pow", "-v": "minus"}
    assert {code: value(code).name for code in names} == names


def test_promotions_are_explicit_and_come_after_integer_arithmetic():
    quotient, one = value("hypot(n / 2, 1)").arguments
    assert (type(quotient), quotient.type, quotient.value.type) == (tree.Promote, REAL, INT)
    assert (type(one), type(one.value), one.type) == (tree.Literal, float, REAL)
    unpack = model("real a; vector[2] b; (a, b) = pair;")[2]
    assert str(unpack.value.type) == str(unpack.target.type) == "tuple(real, vector)"
    assert isinstance(unpack.value, tree.Promote)


def test_data_only_means_no_derivative():
    flags = {"x * n": True, "exp(xs)[1]": True, "p > 0": True, "x + p": False, "{x, p}": False, "target()": False}
    assert {code: value(code).data_only for code in flags} == flags
    assert not model("real local = x; print(local);")[1].parts[0].data_only
    assert check(f"{DECLARED} generated quantities {{ int k = to_int(p); }}").generated_quantities[0].value.data_only


def test_single_indices_merge_and_others_do_not():
    assert [index.value for index in value("ms[1][2][1]").indices] == [1, 2, 1]
    assert isinstance(value("m[ns][1]").value, tree.Indexed)


def test_sizes_are_complete():
    square, tall, pairs = check(
        "data { cov_matrix[3] a; cholesky_factor_cov[3, 2] b; array[4] tuple(real<lower=0>, simplex[2]) c; }"
    ).data
    assert [size.value for size in square.sized_type.sizes + tall.sized_type.sizes] == [3, 3, 3, 2]
    assert [item.keyword for item in pairs.sized_type.items] == ["real", "simplex"]
    assert pairs.sized_type.items[0].constraints["lower"].type == REAL


def test_compound_assignment_holds_the_whole_operation():
    update = model("row_vector[2] a; a /= m;")[1]
    assert (update.operator, update.value.name, update.value.arguments[0]) == ("/", "mdivide_right", update.target)


def test_the_overload_with_fewest_promotions_wins():
    functions = """real f(real a, real b) { return 1; } real f(int a, real b) { return 2; }
        real exp(real a, real b) { return 3; }"""
    chosen = [value(code, functions).function.body[0].value.value for code in ("f(p, 1)", "f(1, 1)", "exp(1, 1)")]
    assert chosen == [1, 2, 3]
    assert isinstance(value("exp(1)", functions), tree.Call)


def test_functions_see_each_other_in_any_order():
    even, odd = check("""functions {
        int odd(int k);
        int even(int k) { return k == 0 || odd(k - 1); }
        int odd(int even_k) { return even_k != 0 && even(even_k - 1); }
    }""").functions
    assert (even.body[0].value.right.function, odd.body[0].value.right.function) == (odd, even)


def test_densities_say_whether_they_may_drop_constants():
    statement, full, partial = model(
        "n ~ poisson(p); target += normal_lpdf(p | 0, 1); target += normal_lupdf(p | 0, 1);"
    )
    calls = [(call.name, call.unnormalised) for call in (statement.density, full.value, partial.value)]
    assert calls == [("poisson_lpmf", True), ("normal_lpdf", False), ("normal_lpdf", True)]


@pytest.mark.parametrize(
    ("code", "tails"),
    [
        ("p ~ normal(0, 1) T[0, ];", ["normal_lccdf", None]),
        ("v ~ normal(0, 1) T[, 1];", [None, "normal_lcdf"]),
        ("n ~ poisson(p) T[1, 5];", ["poisson_lcdf", "poisson_lcdf"]),
    ],
)
def test_truncation_names_its_tails(code, tails):
    truncation = model(code)[0].truncation
    assert [call and call.name for call in (truncation.at_lower, truncation.at_upper)] == tails


def test_only_a_discrete_lower_tail_is_taken_one_below():
    discrete, continuous = (node.truncation for node in model("n ~ poisson(p) T[2, ]; n ~ normal(p, 1) T[2, ];"))
    below = discrete.at_lower.arguments[0]
    assert (below.name, [argument.value for argument in below.arguments]) == ("subtract", [2, 1])
    assert continuous.at_lower.arguments[0].value == 2


def test_higher_order_calls_pick_an_overload_and_promote_what_they_pass_on():
    functions = """
        vector slope(real t, vector y) { return y; }
        vector slope(real t, vector y, real k, data array[] real z) { return k * y; }
        real part_lpmf(array[] int y, int first, int last, real rate) { return poisson_lupmf(y | rate); }
        real[] packed(real t, real[] y, real[] theta, real[] z, int[] k) { return y; }
    """
    solved = value("ode_rk45_tol(slope, v, 0, xs, 1e-6, 1e-6, 100, n, ns)", functions)
    assert len(solved.arguments[0].function.parameters) == 4
    assert [str(argument.type) for argument in solved.arguments[-3:]] == ["int", "real", "array[] real"]
    assert value("reduce_sum(part_lupmf, ns, 1, p)", functions).arguments[0].unnormalised
    assert value("integrate_ode(packed, xs, 0, xs, {p}, xs, ns)", functions).name == "integrate_ode_rk45"


@pytest.mark.parametrize(
    "body",
    [
        'if (x > 0) return 1; else reject("no");',
        "while (1) { if (x > 0) return 1; for (i in 1:2) break; }",
        '{ profile("p") { return 1; } }',
        "return 1; print(x);",
    ],
)
def test_bodies_that_always_return(body):
    assert check(f"functions {{ real f(real x) {{ {body} }} }}").functions[0].returns == REAL


def test_jacobian_adjustments():
    program = check("""
        functions { real positive_jacobian(real u) { jacobian += u; return exp(u); } }
        parameters { real u; }
        transformed parameters { real s = positive_jacobian(u) + lower_bound_jacobian(u, 0); jacobian += [u, u]; }
    """)
    assert program.functions[0].body[0].jacobian
    assert program.transformed_parameters[1].jacobian


def test_walk_meets_every_node_in_order():
    (loop,) = model("for (i in 1:n) if (p > x) { vector[ns[i]] w = v[:i]; }")
    assert [node.name for node in tree.walk(loop) if isinstance(node, tree.Variable)] == [*"npx", "ns", *"ivi"]


def test_every_signature_is_well_formed():
    every = [signature for name in BUILT_INS for signature in signatures(name)]
    every += map(callback_signature, HIGHER_ORDER)
    bases = {pattern.base for one in every for choices in (*one.parameters, [one.returns]) for pattern in choices}
    assert bases == {*BASIC_TYPES, *VARIABLES, "tuple"}
    assert {"normal_lpdf", "bernoulli_logit_glm_rng", "simplex_jacobian"} <= BUILT_INS
    assert "fft" in FEATURE_OF
