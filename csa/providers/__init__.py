"""One adapter for each agent CLI: a command line goes in, and neutral events come out."""

from importlib import import_module

from csa.errors import Refusal
from csa.providers.base import Provider
from csa.types.options import PROVIDERS


def load_provider(name: str) -> Provider:
    """The adapter of that name. No other is imported."""
    if name not in PROVIDERS:
        raise Refusal("bad_option", f"{name!r} is not a provider.", f"Choose from {', '.join(PROVIDERS)}.")
    provider: Provider = import_module(f"csa.providers.{name}.provider").PROVIDER
    return provider
