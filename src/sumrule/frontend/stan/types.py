"""Stan's types without their sizes, and the promotions between them."""

from typing import NamedTuple

_OWN_AXES = {"vector": 1, "row_vector": 1, "matrix": 2}


class Type(NamedTuple):
    """An array of ``depth`` dimensions (0 for no array) whose elements are of type ``base``."""

    base: str  # int, real, vector, row_vector, matrix or tuple; also void and function, which no variable has.
    depth: int = 0
    items: tuple["Type", ...] = ()  # Of a tuple.

    @property
    def element(self) -> "Type":
        """The type under all the array dimensions."""
        return Type(self.base, 0, self.items)

    @property
    def rank(self) -> int:
        """How many indices a value takes."""
        return self.depth + _OWN_AXES.get(self.base, 0)

    @property
    def is_scalar(self) -> bool:
        return self.depth == 0 and self.base in ("int", "real")

    @property
    def is_discrete(self) -> bool:
        """Whether it holds nothing but integers."""
        return self.base == "int" or (self.base == "tuple" and all(item.is_discrete for item in self.items))

    def array(self, depth: int = 1) -> "Type":
        """This type with ``depth`` more array dimensions."""
        return Type(self.base, self.depth + depth, self.items)

    def __str__(self) -> str:
        element = f"tuple({', '.join(map(str, self.items))})" if self.items else self.base
        return f"array[{',' * (self.depth - 1)}] {element}" if self.depth else element


INT = Type("int")
REAL = Type("real")
VECTOR = Type("vector")
ROW_VECTOR = Type("row_vector")
MATRIX = Type("matrix")
VOID = Type("void")
FUNCTION = Type("function")

BASIC_TYPES = {basic.base: basic for basic in (INT, REAL, VECTOR, ROW_VECTOR, MATRIX)}

# Every keyword that declares a variable: its type, and how many sizes it may be given.
DECLARED_TYPES: dict[str, tuple[Type, tuple[int, ...]]] = {
    **{keyword: (basic, (basic.rank,)) for keyword, basic in BASIC_TYPES.items()},
    **dict.fromkeys(("ordered", "positive_ordered", "simplex", "unit_vector", "sum_to_zero_vector"), (VECTOR, (1,))),
    **dict.fromkeys(("cholesky_factor_corr", "corr_matrix", "cov_matrix"), (MATRIX, (1,))),
    **dict.fromkeys(("column_stochastic_matrix", "row_stochastic_matrix", "sum_to_zero_matrix"), (MATRIX, (2,))),
    "cholesky_factor_cov": (MATRIX, (1, 2)),
}


def promotion_cost(source: Type, target: Type) -> int | None:
    """How many int-to-real promotions turn ``source`` into ``target``; None if none do."""
    if source == target:
        return 0
    if common_type(source, target) != target:
        return None
    return sum(promotion_cost(a, b) or 0 for a, b in zip(source.items, target.items, strict=True)) or 1


def common_type(a: Type, b: Type) -> Type | None:
    """The narrowest type to which both promote, if there is one."""
    if a == b:
        return a
    if a.depth != b.depth:
        return None
    if {a.base, b.base} == {"int", "real"}:
        return Type("real", a.depth)
    if not a.items or len(a.items) != len(b.items):
        return None
    items = tuple(item for item in map(common_type, a.items, b.items) if item)
    return Type("tuple", a.depth, items) if len(items) == len(a.items) else None
