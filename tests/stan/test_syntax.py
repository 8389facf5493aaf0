"""Stan's grammar, its older forms, includes and the messages for syntax errors."""

import os
import subprocess
import sys
from dataclasses import fields, is_dataclass

import pytest

from sumrule.errors import ModelError
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.checker import check
from sumrule.frontend.stan.syntax.parser import parse


def outline(node):
    """A tree without its places, for comparison."""
    if isinstance(node, list):
        return [outline(item) for item in node]
    if isinstance(node, dict):
        return {key: outline(item) for key, item in node.items()}
    if is_dataclass(node):
        kept = [field.name for field in fields(node) if field.name not in ("span", "notation", "source")]
        return type(node).__name__, [outline(getattr(node, name)) for name in kept]
    return node


def expression(code):
    return parse(f"model {{ x = {code}; }}", "m.stan", []).model[0].value


def error_of(code, *arguments):
    with pytest.raises(ModelError) as caught:
        check(code, *arguments)
    return caught.value


@pytest.mark.parametrize(
    ("written", "grouped"),
    [
        ("a + b * c - d", "(a + (b * c)) - d"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c % d .* e ./ f", "((((a / b) * c) % d) .* e) ./ f"),
        ("a * b %/% c", "a * (b %/% c)"),
        (r"a * b \ c", r"a * (b \ c)"),
        (r"-a \ b", r"(-a) \ b"),
        ("-a ^ b", "-(a ^ b)"),
        ("a ^ b .^ c", "a ^ (b .^ c)"),
        ("a ^ -b * c", "(a ^ (-b)) * c"),
        ("-a[1]' ^ b'", "-(((a[1])') ^ (b'))"),
        ("!a == b", "(!a) == b"),
        ("a < b == c >= d + e", "(a < b) == (c >= (d + e))"),
        ("a || b && c != d || e", "(a || (b && (c != d))) || e"),
        ("a || b ? c : d ? e : f", "(a || b) ? c : (d ? e : f)"),
        ("a[b ? c : d : e]", "a[(b ? c : d):e]"),
        ("a[, ]", "a[:, :]"),
        ("a.1.2[3].1", "(((a.1).2)[3]).1"),
        ("a<-1", "a < (-1)"),
        ("2.*a", "2.0 * a"),
        ("a /* one */ + // two\n # three\n b", "a + b"),
    ],
)
def test_operators_group_as_the_manual_says(written, grouped):
    assert outline(expression(written)) == outline(expression(grouped))


@pytest.mark.parametrize(
    ("written", "value"),
    [("007", 7), ("1_000", 1000), ("2147483647", 2**31 - 1), ("1.", 1.0), (".5", 0.5), ("1e3", 1e3), (".5E-1", 0.05)],
)
def test_numbers(written, value):
    literal = expression(written)
    assert (literal.value, type(literal.value)) == (value, type(value))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("real z[2, 3]; vector[2] v[3];", "array[2, 3] real z; array[3] vector[2] v;"),
        ("real z; z <- 1; if (y<-1) z<-y<-2; else z<--3;", "real z; z = 1; if (y < -1) z = y < -2; else z = -3;"),
        ("increment_log_prob(get_lp());", "target += target();"),
        ("target += normal_log(y, 0, 1);", "target += normal_lpdf(y | 0, 1);"),
        ("target += poisson_log(1, y);", "target += poisson_lpmf(1 | y);"),
        ("target += poisson_log_log(1, y);", "target += poisson_log_lpmf(1 | y);"),
        ("target += normal_cdf(y, 0, 1);", "target += normal_cdf(y | 0, 1);"),
        ("target += normal_cdf_log(y, 0, 1);", "target += normal_lcdf(y | 0, 1);"),
        ("target += normal_ccdf_log(y, 0, 1);", "target += normal_lccdf(y | 0, 1);"),
        ("target += multiply_log(y, binomial_coefficient_log(3, 2));", "target += lmultiply(y, lchoose(3, 2));"),
        ("target += fabs(3) / 2;", "target += abs(3.0) / 2;"),
        ("target += if_else(y > 0, y, 1);", "target += y > 0 ? y : 1;"),
        ("target += cov_exp_quad({y}, 1, 2);", "target += gp_exp_quad_cov({y}, 1, 2);"),
        ("while (y && !y) {}", "while (y != 0 && !(y != 0)) {}"),
    ],
)
def test_an_older_form_gives_the_same_tree(old, new):
    before, after = (check(f"parameters {{ real y; }} model {{ {body} }}") for body in (old, new))
    assert outline(before) == outline(after)


def test_older_functions_and_names():
    program = check("""
        functions {
          real spike_log(real[] y, int[,] k) { return y[1]; }
          real log_jacobian(real x) { return x<-1; }
        }
        data { real offset; real lower; int k[1, 1]; }
        parameters { real<lower=lower> y[2]; }
        model { real jacobian = 0; jacobian += log_jacobian(offset); y ~ spike(k); }
    """)
    assert [str(parameter.type) for parameter in program.functions[0].parameters] == ["array[] real", "array[,] int"]
    assert isinstance(program.model[1], tree.Assign)
    assert program.model[2].density.function is program.functions[0]


def test_else_belongs_to_the_nearest_if():
    outer = check("model { if (1) if (2) print(1); else print(2); }").model[0]
    assert (len(outer.otherwise), len(outer.then[0].otherwise)) == (0, 1)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_places_survive_comments_and_windows_files(newline):
    code = "\ufeffmodel { /* two\nlines, é */ real a;\n\ta = b;\n}".replace("\n", newline)
    assert error_of(code, "m.stan").span == ("m.stan", 3, 6, "\ta = b;")


@pytest.mark.parametrize(
    ("code", "line", "column", "words"),
    [
        ("data {\n  int N\n  real x;\n}", 2, 8, "';' is missing"),
        ("model { real x = 1 }", 1, 19, "';' is missing"),
        ("model {\n  real x = (1 + 2;\n}", 2, 18, "needs its ')'"),
        ("data {\n  int N;\nmodel { }", 3, 1, "'{' of line 1 is still open"),
        ("model {\n  if (1) {\n}", 1, 7, "Add '}'"),
        ("model { } }", 1, 11, "no '{'"),
        ("paramters { }", 1, 1, "'parameters'"),
        ("generated quantity { }", 1, 11, "'quantities'"),
        ("model", 1, 1, "ends too soon"),
        ("model { } data { }", 1, 11, "cannot come after"),
        ("data { } functions { }", 1, 10, "comes first"),
        ("data { rael x; }", 1, 8, "'real'"),
        ("data { double x; }", 1, 8, "'real'"),
        ("data { vectr[3] x; }", 1, 8, "'vector'"),
        ("data { rael<lower=0> x; }", 1, 8, "'real'"),
        ("data { real data; }", 1, 13, "reserved word"),
        ("data { real[3] x; }", 1, 8, "array[N] real"),
        ("data { matrix[3] x; }", 1, 8, "two sizes"),
        ("data { real<lower=0, offset=1> x; }", 1, 22, "lower and upper, or else"),
        ("data { simplex<lower=0>[2] x; }", 1, 16, "constrained already"),
        ("data { array[2] real x[2]; }", 1, 22, "after its name"),
        ("functions { real f(vector[3] x) { return 1; } }", 1, 27, "no sizes"),
        ("functions { real f(simplex x) { return 1; } }", 1, 20, "Write 'vector'"),
        ("model { if (1 = 1) { } }", 1, 15, "'=='"),
        ("model { real x; x == 1; }", 1, 19, "write '='"),
        ("model { real x = 1 + ; }", 1, 22, "Expected an expression"),
        ("model { 1 ~ normal(0, 1) U[0, 1]; }", 1, 26, "T[lower, upper]"),
        ("model { int k = 2147483648; }", 1, 17, "at most 2147483647"),
        ('model { print("a); }', 1, 15, "string is not closed"),
        ("model { /* }", 1, 9, "never closed"),
        ("model { real x = 1 \u2212 2; }", 1, 20, "no meaning"),
        ("data { complex z; }", 1, 8, "complex numbers"),
        ("model { print(2.5i); }", 1, 15, "complex numbers"),
    ],
)
def test_a_syntax_error_has_its_place_and_its_fix(code, line, column, words):
    error = error_of(code)
    assert words in str(error)
    assert (error.span.line, error.span.column) == (line, column)


def test_dropping_or_doubling_any_word_gives_a_model_error_or_a_program():
    words = """functions { real f ( data array [ ] real x ) { return x [ 1 ] ; } } data { tuple ( int , real ) t ; }
        parameters { vector < lower = 0 > [ 2 ] v ; } model { for ( i in 1 : 2 ) if ( t .1 ) v [ i ] ~ normal (
        f ( { t .2 } ) , 1 ) T [ 0 , ] ; else target += - v ' * v ; }""".split()  # noqa: SIM905
    check(" ".join(words))
    refused = 0
    for position in range(len(words)):
        for edited in (
            words[:position],
            words[:position] + words[position + 1 :],
            words[: position + 1] + words[position:],
        ):
            try:
                check(" ".join(edited))
            except ModelError as error:
                refused += error.span is not None
    assert refused > 2.5 * len(words)


@pytest.mark.parametrize(
    "body",
    [
        "real x = " + "(" * 3000 + "1" + ")" * 3000 + ";",
        "real x = " + "-" * 3000 + "1;",
        "real x = 1" + " + 1" * 3000 + ";",
        "real x = " + "1 ? 1 : " * 3000 + "1;",
        "real x = " + "if_else(1, 1, -" * 190 + "1" + ")" * 190 + ";",
        "if (1) print(1); else " * 3000 + ";",
        "for (i in 1:2) " + "while (1) " * 3000 + ";",
        "{" * 3000 + "}" * 3000,
    ],
    ids=range(8),
)
def test_nesting_that_is_too_deep_is_a_model_error(body):
    assert "deep" in error_of(f"model {{ {body} }}").message


def test_includes_nest_and_keep_their_own_places(tmp_path):
    (tmp_path / "library" / "parts").mkdir(parents=True)
    (tmp_path / "library" / "parts" / "outer.stan").write_text('real a;\n#include "inner.stan" // beside it\n')
    (tmp_path / "library" / "parts" / "inner.stan").write_bytes(b"\xef\xbb\xbf\r\nreal b;")
    (tmp_path / "beside.stan").write_text("real c;")
    code = "data {\n#include /parts/outer.stan\n  #include <beside.stan>\nreal d; }"
    program = check(code, str(tmp_path / "main.stan"), [tmp_path / "library"])
    places = [(node.name, os.path.basename(node.span.file), node.span.line) for node in program.data]
    assert places == [("a", "outer.stan", 1), ("b", "inner.stan", 2), ("c", "beside.stan", 1), ("d", "main.stan", 4)]


def test_a_missing_or_circular_include_is_refused(tmp_path):
    (tmp_path / "a.stan").write_text("#include b.stan")
    (tmp_path / "b.stan").write_text("#include a.stan")
    assert "a.stan -> b.stan -> a.stan" in error_of("#include a.stan", "m.stan", [tmp_path]).message
    assert str(tmp_path) in error_of("#include c.stan", "m.stan", [tmp_path]).message


def test_a_program_too_long_is_refused_before_it_is_read(tmp_path):
    (tmp_path / "long.stan").write_text(f"/*{' ' * 600_000}*/")
    assert "1,000,000 characters" in error_of("#include long.stan\n" * 2, "m.stan", [tmp_path]).message
    assert "1,000,000 characters" in error_of("real x;" * 10**6).message
    for depth in range(41):
        (tmp_path / f"{depth}.stan").write_text(f"#include {depth - 1}.stan\n" * 2 if depth else "")
    assert "more than 1,000 times" in error_of("#include 40.stan", "m.stan", [tmp_path]).message


def test_the_parser_works_whatever_the_state_of_its_cache(tmp_path):
    def run(folder):
        script = "from sumrule.frontend.stan.checker import check; print(check('data { int n; }').data[0].name)"
        environment = {**os.environ, "SUMRULE_CACHE": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("n\n", "")

    run(tmp_path / "cache")
    (tables,) = (tmp_path / "cache").iterdir()
    run(tmp_path / "cache")
    tables.write_bytes(tables.read_bytes()[:500])
    run(tmp_path / "cache")
    run(tables / "not a folder")
