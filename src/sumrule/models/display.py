"""A model as a table, for a notebook."""

from collections.abc import Sequence

from sumrule.markup import html_display, html_table, shortened
from sumrule.models.sites import Factor, Observed, Site, Tracked, Unknown

_MOST_SITES = 60
_MOST_LEVELS = 4
_ROLES = {Unknown: "unknown", Observed: "observed", Factor: "factor", Tracked: "derived"}


def as_html(name: str, sites: Sequence[Site], dim: int) -> str:
    table = html_table(["", "role", "shape", "distribution", "levels", "line"], map(_row, sites[:_MOST_SITES]))
    notes = [f"And {len(sites) - _MOST_SITES:,} more."] if len(sites) > _MOST_SITES else []
    return html_display(f"The model {name}, in {dim:,} continuous dimension{'s' * (dim != 1)}.", table, notes)


def _row(site: Site) -> list[str]:
    # A derived value may not be built yet, and showing a model must not start that work.
    node = site.log_density if isinstance(site, Factor) else site.source if isinstance(site, Tracked) else site.value
    family, described = getattr(site, "distribution", None), ""
    if family is not None:
        known = {key: x.value.item() for key, x in family.parameters.items() if not x.free and not x.shape}
        arguments = (f"{key}={known[key]:g}" if key in known else key for key in family.parameters)
        described = f"{family.name}({', '.join(arguments)})".removesuffix("()")
    levels = "; ".join(
        ", ".join(shortened(x, 20) for x in names[:_MOST_LEVELS]) + ", ..." * (len(names) > _MOST_LEVELS)
        for names in site.labels
        if names
    )
    shape = " \N{MULTIPLICATION SIGN} ".join(map(str, getattr(node, "shape", ())))
    return [site.name, _ROLES[type(site)], shape, described, levels, str(site.span.line) if site.span else ""]
