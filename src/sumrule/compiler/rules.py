"""What compiled code does when a check fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sumrule.errors import SumruleError


@dataclass(frozen=True, eq=False)
class Rule:
    """A condition that values must meet. Breaking it rejects the point, or ends the run if it is ``fatal``."""

    describe: Callable[[tuple[int, ...], Sequence[float]], SumruleError]  # (element, details) -> the error
    fatal: bool = False
