"""The parts of Stan that sumrule does not have. The checker refuses them by name."""

from sumrule.errors import ModelError, Span

UNBUILT = {
    "complex numbers": """complex complex_vector complex_row_vector complex_matrix to_complex get_real get_imag arg
        conj norm polar proj eigenvalues eigenvectors eigendecompose complex_schur_decompose
        complex_schur_decompose_t complex_schur_decompose_u""",
    "Fourier transforms": "fft fft2 inv_fft inv_fft2",
    "differential-algebraic equations": "dae dae_tol",
    "embedded Laplace approximations": """generate_laplace_options laplace_marginal laplace_marginal_tol
        laplace_latent_rng laplace_latent_tol_rng laplace_latent_solve laplace_latent_solve_tol
        laplace_marginal_bernoulli_logit_lpmf laplace_marginal_tol_bernoulli_logit_lpmf
        laplace_marginal_neg_binomial_2_log_lpmf laplace_marginal_tol_neg_binomial_2_log_lpmf
        laplace_marginal_poisson_log_lpmf laplace_marginal_tol_poisson_log_lpmf
        laplace_latent_bernoulli_logit_rng laplace_latent_tol_bernoulli_logit_rng
        laplace_latent_neg_binomial_2_log_rng laplace_latent_tol_neg_binomial_2_log_rng
        laplace_latent_poisson_log_rng laplace_latent_tol_poisson_log_rng""",
}

FEATURE_OF = {name: feature for feature, names in UNBUILT.items() for name in names.split()}


def refuse_if_unbuilt(name: str, span: Span) -> None:
    if name in FEATURE_OF:
        raise ModelError(f"'{name}' is valid Stan, but sumrule does not support {FEATURE_OF[name]}.", span)
