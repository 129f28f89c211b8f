"""One adapter for each agent CLI: a command line goes in, and neutral events come out.

An adapter is a package with the provider's name, and has three parts that others call:

- `__init__.installation` says where the agent keeps its logins, settings and program. See `installation`.
- `provider.PROVIDER` says what the agent can do, and refuses the rest. See `base.Provider`.
- `dialogue` holds one attempt's conversation. It builds the command line, holds the prompt back until the agent has
  confirmed csa's guards, makes each tool call a request for the gate, and ends each turn with a report. See
  `base.Dialogue`.

The other modules here are what several adapters share.
"""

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
