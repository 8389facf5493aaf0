"""Closed forms through SymPy, which nothing else imports."""

from typing import Any

from sumrule.errors import InferenceError
from sumrule.models import Model


def closed_form(model: Model, name: str, seconds: float) -> Any:
    try:
        import sympy  # noqa: F401
    except ImportError:
        raise InferenceError("closed_form needs SymPy.", hint="Install it: pip install 'sumrule[symbolic]'.") from None
    from sumrule.symbolic.limits import NoClosedFormError, within
    from sumrule.symbolic.marginal import marginal_density

    try:
        return within(seconds, lambda: marginal_density(model, name))
    except NoClosedFormError as reason:
        hint = "sr.infer gives its density numerically, as post[name].pdf(x)."
        raise InferenceError(f"No closed form was found for {name}: {reason}.", hint=hint) from None
