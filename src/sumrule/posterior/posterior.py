"""The result of inference."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics import Diagnostics, mean_and_error, screen
from sumrule.errors import InferenceError, ModelError, SumruleWarning, did_you_mean
from sumrule.files import write_stan_csv
from sumrule.models import Model
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.functions import Applied, Function, apply, span_of
from sumrule.posterior.marginal import Marginal
from sumrule.posterior.source import Source
from sumrule.posterior.summary import Summary
from sumrule.posterior.variables import Variable

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from sumrule.workflow.checks import Check
    from sumrule.workflow.decisions import Decision
    from sumrule.workflow.sensitivity import Sensitivity
    from sumrule.workflow.validation import CrossValidation

_LARGEST_UNASKED = 1000  # Elements of a derived variable, above which a summary does not compute it unless named.
_STAN_COLUMNS = {
    "log_density": "lp__",
    "acceptance": "accept_stat__",
    "step_size": "stepsize__",
    "depth": "treedepth__",
    "steps": "n_leapfrog__",
    "divergent": "divergent__",
    "energy": "energy__",
}


class Posterior:
    """The joint distribution of a model's unknowns, and of what follows from them, given its data.

    The examples of the methods go on from this one.

    >>> @sr.model
    ... def line(x, y=None):
    ...     slope = sr.sample("slope", sr.Normal(0, 1))
    ...     sr.sample("y", sr.Normal(slope * x, 1), observed=y)
    >>> post = sr.infer(line(x=[1, 2, 2], y=[1.0, 2.0, 2.5]), seed=1)
    >>> post["slope"]
    <Marginal slope: mean 1, sd 0.316>
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        from sumrule.workflow.travel import sendable

        return Posterior, (sendable(self._source),)

    @property
    def model(self) -> Model:
        """The model that was fitted, with its data.

        >>> post.model
        <Model line; unknown: slope; observed: y[3]>
        """
        return self._source.model

    @property
    def method(self) -> str:
        """The route that was taken.

        >>> post.method
        'exact'
        """
        return self._source.method

    @property
    def names(self) -> list[str]:
        """The variables, in the order written.

        >>> post.names
        ['slope']
        """
        return list(self._source.names)

    @property
    def diagnostics(self) -> Diagnostics:
        """One verdict on the unknowns: ``.ok``, and the ``.problems`` if not.

        >>> post.diagnostics.ok
        True
        """
        return self._source.diagnostics

    @property
    def partial(self) -> bool:
        """Whether Ctrl-C cut the run short.

        >>> post.partial
        False
        """
        return self._source.partial

    @property
    def stats(self) -> Mapping[str, Array]:
        """What the sampler recorded at each draw, as (chain, draw) arrays.

        >>> sr.infer(post.model, method="nuts", rewrite=False, seed=1).stats["divergent"].shape
        (4, 1000)
        """
        return self._source.stats

    @property
    def warmup(self) -> "Posterior":
        """The ``draws`` and ``stats`` of warm-up, which are not from the posterior.

        >>> kept = sr.infer(post.model, method="nuts", rewrite=False, seed=1, warmup=300, keep_warmup=True)
        >>> kept.warmup.draws("slope").shape
        (4, 300)
        """
        if self._source.warmup is None:
            raise InferenceError("The draws of warm-up were not kept.", hint="Pass keep_warmup=True to sr.infer.")
        return Posterior(self._source.warmup)

    def explain(self) -> str:
        """In words: the route that was taken, and what was integrated out.

        >>> print(post.explain().splitlines()[0])
        Exact, with 4,000 independent draws, seed 1.
        """
        return self._source.explain()

    def __contains__(self, name: object) -> bool:
        return name in self._source.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.names)

    def __getitem__(self, name: str) -> Marginal:
        """A variable, or one element as the summary names it."""
        whole = name if name in self or not isinstance(name, str) else name.partition("[")[0]
        variable = self._source.variable(whole if whole in self else name)
        marginal = Marginal(variable, self._source.law(whole))
        if whole == name:
            return marginal
        elements = variable.element_names()
        for position, element in enumerate(elements):
            if name in (element, element.replace(", ", ",")):
                return marginal[np.unravel_index(position, variable.shape)]
        raise ModelError(f"{whole} has no element {name}.", hint=did_you_mean(name, elements))

    def draws(self, name: str) -> Array:
        """An array of shape (chain, draw, ...).

        >>> post.draws("slope").shape
        (4, 1000)
        """
        return self._source.draws([name])[0].copy()

    def expect(self, function: Function) -> Estimate:
        """The mean of a function of one draw, whose parameter names pick variables: ``lambda a, b: a - b``.

        >>> round(post.expect(lambda slope: slope**2).value, 1)
        1.1
        """
        return self._estimate(apply(function, self._source))

    def prob(self, event: Function) -> Estimate:
        """The probability of a condition on one draw: ``lambda mu: mu > 9``.

        >>> round(post.prob(lambda slope: slope > 1).value, 1)
        0.5
        """
        applied = apply(event, self._source)
        holds = applied.draws
        if (neither := holds[(holds != 0) & (holds != 1)]).size:
            hint = "Use a comparison, as in lambda mu: mu > 9, or ask post.expect for a mean."
            raise ModelError(f"An event must be true or false, but this gave {neither[0]:.6g}.", span_of(event), hint)
        return self._estimate(applied)

    def _estimate(self, applied: Applied) -> Estimate:
        source, values = self._source, applied.draws
        mean, error = mean_and_error(values)
        if (error == 0).any():
            # Another value may only not have been drawn; by the rule of succession its chance is about 1 / (n + 2).
            mixing = screen(source.draws([site.name for site in source.model.unknowns]))
            sizes = [np.fmin.reduce(unknown.ess_bulk, None, initial=np.inf) for unknown in mixing]
            effective = min([values.shape[0] * values.shape[1], *sizes])
            error = np.where(error == 0, np.where(mean == 0, 1, np.abs(mean)) / (effective + 2), error)
        best = Estimate(mean, error)
        best = best if applied.node is None else source.expectation(applied.node, best)
        return best if mean.ndim else Estimate(float(best.value), float(best.error))

    def log_evidence(self) -> Estimate:
        """The log probability of the data, with every constant. It is refused unless each prior is proper.

        >>> round(post.log_evidence().value, 3)
        -4.533
        """
        evidence = self._source.log_evidence()
        if not self.diagnostics.ok:
            warnings.warn(f"The evidence rests on the draws. {self.diagnostics}", SumruleWarning, stacklevel=2)
        return evidence

    def predict(self, /, *, seed: int | None = None, **inputs: Any) -> "Posterior":
        """This posterior with the outcomes at new inputs, or with none the fitted outcomes drawn again.

        >>> round(post.predict(x=5, seed=1)["y"].mean(), 1)
        5.0
        """
        from sumrule.workflow.prediction import predict

        return Posterior(predict(self._source, inputs, seed))

    def forecast(self, /, *, seed: int | None = None, **rows: Any) -> "Posterior":
        """As ``predict``, for rows that follow the fitted ones: a series continues from each draw's last state.

        >>> post.forecast(x=[3, 4], seed=1)["y"].mean().round(1).tolist()
        [3.0, 4.0]
        """
        from sumrule.workflow.prediction import predict

        return Posterior(predict(self._source, rows, seed, continues=True))

    def do(self, /, *, seed: int | None = None, **values: Any) -> "Posterior":
        """What if these variables had these values? All downstream is drawn afresh, and the rest stays as fitted.

        >>> post.do(slope=3, seed=1)["y"].mean().round(2).tolist()
        [3.0, 6.0, 6.0]
        """
        from sumrule.workflow.intervention import do

        return Posterior(do(self._source, values, seed))

    def update(self, /, *, seed: int | None = None, **rows: Any) -> "Posterior":
        """The fit to the old rows and these together. Each argument that is given is appended along its first axis.

        >>> round(post.update(x=[1], y=[3.2])["slope"].mean(), 2)
        1.2
        """
        from sumrule.workflow.updating import update

        return update(self, rows, seed)

    def refit(self, /, *, seed: int | None = None, **replacements: Any) -> "Posterior":
        """A fit with some arguments replaced, which starts from where this one ended.

        >>> round(post.refit(y=[2.0, 4.0, 5.0])["slope"].mean(), 2)
        2.0
        """
        from sumrule.workflow.updating import refit

        return refit(self._source, replacements, seed)

    def check(
        self,
        statistics: Mapping[str, Function] | None = None,
        seed: int | None = None,
        replicates: Mapping[str, str] | None = None,
    ) -> "Check":
        """Compare the data with replicates from the model, by named functions of one data set or by the defaults.

        For a Stan program, ``replicates`` may name the generated quantity that replicates each variable of the data.

        >>> post.check({"largest": np.max}, seed=1)["y", "largest"].observed
        2.5
        """
        from sumrule.workflow.checks import check

        return check(self._source, statistics, seed, replicates)

    def decide(self, actions: Iterable[Any], utility: Function) -> "Decision":
        """The best action by the mean of ``utility(action, ...)``, whose other parameter names pick variables.

        >>> post.decide(["sell", "keep"], lambda action, slope: 0.5 if action == "sell" else slope).best
        'keep'
        """
        from sumrule.workflow.decisions import decide

        return decide(self._source, actions, utility, self._estimate)

    def loo(
        self, sites: str | Sequence[str] | None = None, by: str | None = None, refits: int = 10, integrate: bool = True
    ) -> "CrossValidation":
        """The expected log density of each observation, or of each level of the factor ``by``, given all the others.

        Where Pareto's k is too high, a unit's own unknowns are integrated out, and then at most ``refits`` fits made.

        >>> post.loo().pointwise.shape
        (3,)
        """
        from sumrule.workflow.validation import loo, warned

        return warned(loo(self._source, sites, by, refits, integrate))

    def kfold(
        self,
        k: int = 10,
        sites: str | Sequence[str] | None = None,
        by: str | None = None,
        seed: int | None = None,
        executor: "Executor | None" = None,
    ) -> "CrossValidation":
        """As ``loo``, from ``k`` new fits that each leave out a share of the units. One seed gives the same shares.

        >>> post.kfold(3, seed=1).pointwise.shape
        (3,)
        """
        from sumrule.workflow.validation import kfold, warned

        return warned(kfold(self._source, k, sites, by, seed, executor))

    def sensitivity(self, *names: str, priors: Sequence[str] | None = None) -> "Sensitivity":
        """Which variables lean on the prior, or on the ``priors`` of these unknowns, and where data contradict it.

        >>> "slope" in str(post.sensitivity())
        True
        """
        from sumrule.workflow.sensitivity import sensitivity

        return sensitivity(self._source, names, priors)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for ``sr.load``. It includes the training data.

        >>> post.save("line.fit")
        >>> sr.load("line.fit", model=line)["slope"]
        <Marginal slope: mean 1, sd 0.316>
        """
        from sumrule.workflow.storage import save

        save(self, path)

    def to_datatree(self, log_likelihood: bool = True) -> Any:
        """An xarray DataTree for ArviZ. The pointwise log likelihood takes 8 bytes for each row and draw.

        >>> post.to_datatree()["posterior"]["slope"].dims
        ('chain', 'draw')
        """
        from sumrule.workflow.datatree import to_datatree

        return to_datatree(self._source, log_likelihood)

    def derive(self, **functions: Function) -> "Posterior":
        """A posterior with more variables, each a function of one draw: ``post.derive(lift=lambda a, b: b / a)``.

        >>> post.derive(angle=lambda slope: np.arctan(slope)).names
        ['slope', 'angle']
        """
        source = self._source
        for name, function in functions.items():
            if name in source.names:
                raise ModelError(f"The posterior already has a variable '{name}'.", span_of(function), "Rename it.")
            draws, limits, _ = apply(function, source)
            source = source.extended(Variable(name, draws.shape[2:], self.model.origin, limits=limits), draws)
        return Posterior(source)

    def summary(self, *names: str) -> Summary:
        """The table of these variables; by default of all, except derived ones of over 1,000 elements.

        >>> round(post.summary()["slope"]["sd"], 3)
        0.316
        """
        source = self._source
        variables = list(dict.fromkeys(map(source.variable, names or source.names)))
        large = [v for v in variables if not names and not v.is_unknown and v.size > _LARGEST_UNASKED]
        shown = [variable for variable in variables if variable not in large]
        notes = [f"{v.name} has {v.size:,} elements, and is summarised only when named." for v in large]
        return Summary(source, shown, notes)

    def report(self, path: str | os.PathLike[str], *names: str, check: bool = True) -> None:
        """Write one self-contained HTML page, on these variables or on all. ``check`` includes a predictive check.

        >>> post.report("line.html")
        """
        from sumrule.report.page import report

        report(self, path, names, check)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def to_frame(self, *names: str) -> Any:
        """A pandas DataFrame with a row for each (chain, draw), and a column for each element.

        >>> post.to_frame().shape
        (4000, 1)
        """
        import pandas

        source, chosen = self._source, names or self._source.names
        index = pandas.MultiIndex.from_product(map(range, source.shape), names=["chain", "draw"])
        frames = [
            pandas.DataFrame(draws.reshape(len(index), variable.size), index, variable.element_names(), copy=True)
            for variable, draws in zip(map(source.variable, chosen), source.draws(chosen), strict=True)
        ]
        return pandas.concat(frames, axis=1) if frames else pandas.DataFrame(index=index)

    def to_stan_csv(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the draws as CmdStan does, in one file a chain, and return the files' paths.

        >>> [path.name for path in post.to_stan_csv("draws.csv")]
        ['draws_1.csv', 'draws_2.csv', 'draws_3.csv', 'draws_4.csv']
        """
        source = self._source
        stats = {_STAN_COLUMNS[name]: values for name, values in source.stats.items() if name in _STAN_COLUMNS}
        draws = dict(zip(source.names, source.draws(source.names), strict=True))
        return write_stan_csv(path, draws, stats, source.settings)
