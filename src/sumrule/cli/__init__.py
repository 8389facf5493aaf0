"""The ``sumrule`` command."""
