"""Too much is refused before it is allocated, and a failed write or an odd file does no harm."""

import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sumrule as sr
from sumrule import limits
from sumrule.files import write_stan_csv


def model_of(function):
    return sr.model(function)()


def normals(shape=()):
    return model_of(lambda: sr.sample("a", sr.Normal(0, 1), shape=shape))


def outer_product_of_unknowns():
    a = sr.sample("a", sr.Normal(0, 1), shape=10**5)
    sr.add_log_density("pairs", a[:, None] * a)


def outer_product_of_data():
    x = sr.array(np.zeros(10**6))
    sr.track("pairs", x[:, None] - x)


def tracked_table():
    a = sr.sample("a", sr.Normal(0, 1), shape=2000)
    sr.track("table", a[:, None] * a)


TOO_MUCH = {
    r"a has shape \(1000000000000,\)": lambda: normals(10**12),
    r"a has shape \(1000000000000000, 1000000000000000\)": lambda: normals((10**15, 10**15)),
    r"(?s)shape \(100000, 100000\).*add_log_density": lambda: model_of(outer_product_of_unknowns),
    r"(?s)shape \(1000000, 1000000\).*track": lambda: model_of(outer_product_of_data),
    "a is declared with 10000000000": lambda: sr.from_stan(code="parameters { matrix[100000, 100000] a; }"),
    "draws=1,000,000,000": lambda: sr.infer(normals(), draws=10**9),
    "draws=2,000,000,000": lambda: sr.prior(normals(), draws=2 * 10**9),
    "warmup=10,000,000,000": lambda: sr.infer(normals(), "nuts", warmup=10**10),
    "particles=10,000,000,000": lambda: sr.infer(normals(), "smc", particles=10**10),
    "chains is 1,000,000": lambda: sr.infer(normals(), chains=10**6, draws=1),
    "in 1,000,000 dimensions": lambda: sr.infer(normals(10**6), "nuts", rewrite=False),
    "4,000 draws of table, which has 4,000,000": lambda: sr.infer(model_of(tracked_table)).draws("table"),
    "Draws of Normal": lambda: sr.Normal(0, 1).draw(10**12),
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_too_much_is_refused_before_it_is_allocated(message, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 2**32)
    sr.from_stan(code="")  # Imports are slow while memory is traced.
    tracemalloc.start()
    try:
        with pytest.raises(sr.SumruleError, match=message):
            TOO_MUCH[message]()
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_a_unit_is_named_as_the_cause():
    weights = np.array(["61.5 kg", "70 kg"], object)
    uses = [
        lambda: sr.model(lambda y: sr.sample("y", sr.Normal(0, 1), observed=y))(weights),
        lambda: sr.model(lambda x: sr.track("t", sr.sample("b", sr.Normal(0, 1)) * x))(weights),
        lambda: sr.from_stan(code="data { vector[2] y; }", data={"y": weights}),
    ]
    for use in uses:
        with pytest.raises(sr.DataError, match="Remove the unit 'kg'"):
            use()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_stan_source_saved_on_windows(tmp_path, encoding):
    (tmp_path / "part.stan").write_bytes("// Müller\r\nvector[3] a;\r\n".encode(encoding))
    (tmp_path / "main.stan").write_bytes("parameters { // é\r\n#include part.stan\r\n}".encode(encoding))
    assert sr.from_stan(tmp_path / "main.stan").dim == 3


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_the_old_files(tmp_path):
    import resource

    post, draws = sr.infer(normals(3), seed=1), np.zeros((2, 2000))
    post.save(tmp_path / "fit")
    write_stan_csv(tmp_path / "draws.csv", {"a": draws[:, :3]})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    draws[1] = np.pi  # The first chain fits, and the second does not.
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room, write in [
        (300, lambda: post.save(tmp_path / "fit")),
        (50_000, lambda: write_stan_csv(tmp_path / "draws.csv", {"a": draws})),
    ]:
        with pytest.raises(sr.DataError, match="Cannot write"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
            try:
                write()
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_one_model_fitted_again_and_on_threads_is_as_a_new_one(method):
    @sr.model
    def robust(y):
        sr.sample("y", sr.StudentT(4, sr.sample("a", sr.Normal(0, 1)), 1), observed=y)

    def fit(model, seed):
        return sr.infer(model, method, chains=2, draws=50, seed=seed).draws("a")

    y = np.linspace(-1, 3, 20)
    expected, shared = [fit(robust(y), seed) for seed in range(3)] * 2, robust(y)
    y += 100  # The model has its own copy.
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(fit, [shared] * 6, [0, 1, 2] * 2)), expected)


KILLED = """
import os, pathlib, signal, sys
from sumrule.files import archive
def describe(writer):
    writer.encode(archive.np.zeros(10**6))
    os.kill(os.getpid(), signal.SIGTERM)
archive.write(pathlib.Path(sys.argv[1]), describe)
"""


def test_a_kill_during_a_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "fit").write_bytes(b"old")
    assert abs(subprocess.run([sys.executable, "-c", KILLED, path], check=False).returncode) == signal.SIGTERM
    assert path.read_bytes() == b"old"


def test_names_stay_text_in_code_and_in_csv(tmp_path):
    name, labels = '=cmd|"x"!A1,\n@"entry"() {', ["=1+1", '@"exp"']

    @sr.model
    def odd():
        sr.sample(name, sr.Logistic(0, 1), over=sr.factor("g", labels))

    assert "cmd" not in odd().density.show("llvm")
    (path,) = sr.infer(odd(), "nuts", chains=1, seed=1).to_stan_csv(tmp_path / "draws.csv")
    header = next(line for line in path.read_text().splitlines() if not line.startswith("#"))
    assert header.split(",")[7:] == [f"_cmd__x__A1____entry_____.{k}" for k in (1, 2)]
    with pytest.raises(sr.DataError, match="both be called a_b"):
        write_stan_csv(path, {"a b": [[1.0]], "a-b": [[2.0]]})
