"""What a Markov chain method hands back."""

from dataclasses import dataclass

from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats


@dataclass(frozen=True)
class Modes:
    """Separate modes, whose weights the chains cannot have right."""

    clouds: list[Array]  # Points of each.
    missed: bool  # Did no chain visit one of them?
    coordinate: int  # Where the modes differ most.


@dataclass(frozen=True)
class Chains:
    positions: Floats  # (chain, draw, coordinate), on the unconstrained scale.
    stats: dict[str, Array]  # Each (chain, draw).
    warmup: "Chains | None"  # The warm-up's own draws, if they were asked for.
    partial: bool  # Was the run cut short?
    seed: int
    max_depth: int
    target_accept: float
    warmup_draws: int
    gradients: int  # Over all chains, warm-up included.
    inverse_metric: Floats  # (chain, coordinate): its diagonal.
    seconds: tuple[float, float]  # Warm-up and sampling.
    notes: tuple[str, ...] = ()  # What was done beyond plain sampling, in words.
    modes: Modes | None = None
