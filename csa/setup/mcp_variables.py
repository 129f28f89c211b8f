"""The environment of the MCP server. Codex gives it five variables, and the others only if the config names them."""

import os
import re

from csa.providers.find_program import MANAGER_VARIABLES
from csa.system.process import RUN_VARIABLE
from csa.types.options import PROVIDERS

ALWAYS_GIVEN = ("HOME", "LANG", "PATH", "TERM", "TMPDIR")
# Named whether or not they are set today, since Codex skips those that are not.
_USUAL = (
    # Logins, and where the agents keep them.
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("CLAUDE_CONFIG_DIR", "OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_HOME", "CODEX_SQLITE_HOME"),
    *("CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE", "AWS_REGION", "AWS_BEARER_TOKEN_BEDROCK"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS"),
    # Proxies and their certificates.
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    # The user's session.
    *("USER", "SHELL", "ZDOTDIR", "TZ", "LC_ALL", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "WSL_DISTRO_NAME"),
    *("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX"),
    # csa's own.
    *(RUN_VARIABLE, "CSA_BROWSER", "CSA_PLAYWRIGHT_MCP"),
    *(f"CSA_{provider.upper()}" for provider in PROVIDERS),
)
# Named if they are set when `install` runs: the agents' other settings, and those of tools that `--verify` may run.
_PREFIXES = (
    *("ANTHROPIC_", "CLAUDE_CODE_", "DISABLE_", "OPENAI_", "OPENCODE_", "PI_", "CURSOR_", "AWS_", "AZURE_", "GOOGLE_"),
    *("JAVA_", "GOPATH", "GOROOT", "GOFLAGS", "GOPROXY", "CARGO_", "RUSTUP_", "PYENV_", "PYTHONPATH", "PIP_", "UV_"),
    *("NODE_", "NPM_CONFIG_", "npm_config_", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "DOCKER_HOST"),
    *MANAGER_VARIABLES,
)


def variables_to_forward() -> list[str]:
    """Names only. No value is ever written to the config."""
    names = list(_USUAL)
    for name in sorted(os.environ):
        is_wanted = name.startswith(_PREFIXES) or name.endswith("_API_KEY")
        if is_wanted and name not in names and re.fullmatch(r"\w+", name, re.ASCII):
            names.append(name)
    return names
