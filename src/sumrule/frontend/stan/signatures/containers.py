"""Signatures of the functions that build, measure, reshape, sort and reduce containers."""

SIGNATURES = {
    # Sizes
    "dims": "E[*] -> int[]",
    "size": "int|R -> int; E[*+1] -> int",
    "num_elements": "M -> int; E[*+1] -> int",
    "rows cols": "M -> int",
    # Reductions
    "sum prod": "int[] -> int; real[]|M -> real",
    "min max": "int, int -> int; int[] -> int; real[]|M -> real",
    "mean sd variance": "real[]|M -> real",
    "norm1 norm2": "sequence -> real",
    "log_sum_exp": "real[]|M -> real; real|T, real|T -> T",
    "log_mix": "real, real, real -> real; sequence, sequence|vector[]|row_vector[] -> real",
    "quantile": "data sequence, data real -> real; data sequence, data real[] -> real[]",
    "distance": "vector|row_vector, vector|row_vector -> real",
    "squared_distance": "real, real -> real; vector|row_vector, vector|row_vector -> real",
    "softmax log_softmax": "V -> V; V[] -> V[]",
    # Order
    "cumulative_sum sort_asc sort_desc": "int[] -> int[]; real[] -> real[]; V -> V",
    "sort_indices_asc sort_indices_desc": "int[]|sequence -> int[]",
    "rank": "int[]|sequence, int -> int",
    "reverse": "V -> V; E[*+1] -> E[*+1]",
    # Parts
    "head tail": "V, int -> V; E[*+1], int -> E[*+1]",
    "segment": "V, int, int -> V; E[*+1], int, int -> E[*+1]",
    "col": "matrix, int -> vector",
    "row": "matrix, int -> row_vector",
    "sub_col": "matrix, int, int, int -> vector",
    "sub_row": "matrix, int, int, int -> row_vector",
    "block": "matrix, int, int, int, int -> matrix",
    # Joining
    "append_array": "E[*+1], E[*+1] -> E[*+1]; real[*+1], real[*+1] -> real[*+1]",
    "append_col": """matrix|vector, matrix|vector -> matrix; row_vector, real|row_vector -> row_vector;
        real, row_vector -> row_vector""",
    "append_row": """matrix|row_vector, matrix|row_vector -> matrix; vector, real|vector -> vector;
        real, vector -> vector""",
    # Building
    "rep_array": "E[*], int -> E[*+1]; E[*], int, int -> E[*+2]; E[*], int, int, int -> E[*+3]",
    "rep_vector": "real, int -> vector",
    "rep_row_vector": "real, int -> row_vector",
    "rep_matrix": "real, int, int -> matrix; V, int -> matrix",
    "linspaced_array": "int, data real, data real -> real[]",
    "linspaced_int_array": "int, int, int -> int[]",
    "linspaced_vector": "int, data real, data real -> vector",
    "linspaced_row_vector": "int, data real, data real -> row_vector",
    "one_hot_array": "int, int -> real[]",
    "one_hot_int_array": "int, int -> int[]",
    "one_hot_vector": "int, int -> vector",
    "one_hot_row_vector": "int, int -> row_vector",
    "ones_array zeros_array": "int -> real[]",
    "ones_int_array zeros_int_array": "int -> int[]",
    "ones_vector zeros_vector uniform_simplex": "int -> vector",
    "ones_row_vector zeros_row_vector": "int -> row_vector",
    "identity_matrix": "int -> matrix",
    # Conversions
    "to_array_1d": "int[*+1] -> int[]; real[*+1]|M -> real[]",
    "to_array_2d": "matrix -> real[,]",
    "to_vector": "real[]|M -> vector",
    "to_row_vector": "real[]|M -> row_vector",
    "to_matrix": "real[,]|row_vector[]|M -> matrix; real[]|M, int, int -> matrix; real[]|M, int, int, int -> matrix",
}
