"""Signatures of matrix algebra, decompositions, sparse products and Gaussian-process kernels."""

_STATIONARY_KERNEL = """real[], real, real -> matrix; real[], real[], real, real -> matrix;
    V[], real, real|real[] -> matrix; V[], V[], real, real|real[] -> matrix"""

SIGNATURES = {
    # Products
    "multiply": """int, int -> int; R, real -> R; real, M -> M; row_vector, vector -> real;
        vector, row_vector -> matrix; matrix, vector -> vector; row_vector, matrix -> row_vector;
        matrix, matrix -> matrix""",
    "transpose": "vector -> row_vector; row_vector -> vector; matrix -> matrix",
    "dot_product": "vector|row_vector, vector|row_vector -> real; real[], real[] -> real",
    "dot_self": "V -> real",
    "columns_dot_product": "M, M -> row_vector",
    "columns_dot_self": "M -> row_vector",
    "rows_dot_product": "M, M -> vector",
    "rows_dot_self": "M -> vector",
    "quad_form quad_form_sym": "matrix, vector -> real; matrix, matrix -> matrix",
    "trace_quad_form": "matrix, vector|matrix -> real",
    "trace_gen_quad_form": "matrix, matrix, matrix -> real",
    "trace_dot": "matrix, matrix -> real",
    # Diagonals
    "add_diag": "matrix, real|V -> matrix",
    "diag_matrix": "vector -> matrix",
    "diag_pre_multiply": "V, matrix -> matrix",
    "diag_post_multiply quad_form_diag": "matrix, V -> matrix",
    # Functions of a matrix, and decompositions
    "determinant log_determinant log_determinant_spd trace": "matrix -> real",
    "diagonal eigenvalues_sym singular_values": "matrix -> vector",
    """chol2inv cholesky_decompose crossprod eigenvectors_sym generalized_inverse inverse inverse_spd matrix_exp
    multiply_lower_tri_self_transpose qr_Q qr_R qr_thin_Q qr_thin_R svd_U svd_V symmetrize_from_lower_tri
    tcrossprod""": "matrix -> matrix",
    "eigendecompose_sym": "matrix -> (matrix vector)",
    "qr qr_thin": "matrix -> (matrix matrix)",
    "svd": "matrix -> (matrix vector matrix)",
    "matrix_power": "matrix, int -> matrix",
    "matrix_exp_multiply": "matrix, matrix -> matrix",
    "scale_matrix_exp_multiply": "real, matrix, matrix -> matrix",
    # Linear systems
    "mdivide_left mdivide_left_spd mdivide_left_tri_low": "matrix, vector -> vector; matrix, matrix -> matrix",
    "mdivide_right mdivide_right_spd mdivide_right_tri_low": """row_vector, matrix -> row_vector;
        matrix, matrix -> matrix""",
    # Compressed sparse rows
    "csr_extract": "matrix -> (vector int[] int[])",
    "csr_extract_w": "matrix -> vector",
    "csr_extract_u csr_extract_v": "matrix -> int[]",
    "csr_to_dense_matrix": "int, int, vector, int[], int[] -> matrix",
    "csr_matrix_times_vector": "int, int, vector, int[], int[], vector -> vector",
    # Covariance kernels
    "gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov": _STATIONARY_KERNEL,
    "gp_dot_prod_cov": """real[]|vector[], real -> matrix; real[], real[], real -> matrix;
        vector[], vector[], real -> matrix""",
    "gp_periodic_cov": """real[]|vector[], real, real, real -> matrix; real[], real[], real, real, real -> matrix;
        vector[], vector[], real, real, real -> matrix""",
}
