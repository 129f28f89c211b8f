"""One adapter for each agent CLI: a command line goes in, and neutral events come out."""

from importlib import import_module

from csa.providers.base import Provider


def load_provider(name: str) -> Provider:
    """`name` is one of `PROVIDERS`. Only that adapter is imported."""
    provider: Provider = import_module(f"csa.providers.{name}").PROVIDER
    return provider
