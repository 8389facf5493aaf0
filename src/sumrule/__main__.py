"""``python -m sumrule``."""

from sumrule.cli.main import main

main()
