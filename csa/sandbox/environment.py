"""The environment of a confined command."""

import os

from csa.sandbox.spec import SandboxSpec

# A variable with one of these names is a credential. The spec adds those of the agents.
PRIVATE_PREFIXES = ("AWS_CONTAINER_",)
PRIVATE_SUFFIXES = ("_API_KEY", "_APIKEY")
# So is a variable of one of these services, if its name has one of the words.
SERVICE_PREFIXES = (
    *("COPILOT_", "GH_", "GITHUB_", "HF_", "HUGGING", "REPLICATE_"),
    *("AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUDFLARE_"),
)
SECRET_WORDS = frozenset(("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "AUTH"))
# BASH_ENV names a script that could export the credentials again; the others lead out of the sandbox.
DROPPED = ("BASH_ENV", "SSH_AUTH_SOCK", "WSL_INTEROP")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
# With these checks, every `npm test` would be recorded as having been refused a host.
NO_UPDATE_CHECKS = {
    "npm_config_update_notifier": "false",
    "NO_UPDATE_NOTIFIER": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
# Tools that fail when they cannot write their cache, and where it usually is. For a kernel that refuses the overlay.
CACHES = {
    "npm_config_cache": ".npm",
    "GOCACHE": ".cache/go-build",
    "UV_CACHE_DIR": ".cache/uv",
}


def confined_environment(inherited: dict[str, str], spec: SandboxSpec) -> dict[str, str]:
    environment = {name: value for name, value in inherited.items() if not _is_dropped(name, spec)}
    environment["TMPDIR"] = spec.temp
    # Each scope is a mount of its own, at which git would stop looking for its repository.
    environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
    for name, usual in CACHES.items():
        cache = environment.get(name) or f"{spec.home}/{usual}"
        if not _can_write(cache):
            environment[name] = f"{spec.temp}/cache/{name.lower()}"
    if not spec.can_fetch:
        # `uv run` would rebuild the project for its new path, and could not fetch what that takes.
        environment.setdefault("UV_NO_SYNC", "1")
    if not spec.network:
        environment = {**NO_UPDATE_CHECKS, **environment}
    if not spec.opens(spec.tree):
        # With no layer, the caches that usually lie in the tree have to go elsewhere.
        environment["RUFF_CACHE_DIR"] = f"{spec.temp}/cache/ruff"
        environment["MYPY_CACHE_DIR"] = f"{spec.temp}/cache/mypy"
        options = environment.get("PYTEST_ADDOPTS", "")
        environment["PYTEST_ADDOPTS"] = f"-o cache_dir={spec.temp}/cache/pytest {options}".rstrip()
    for name, value in spec.added_variables.items():
        if name.endswith("_OPTIONS") and name in environment:
            environment[name] += f" {value}"
        else:
            environment[name] = value
    return environment


def _can_write(path: str) -> bool:
    while not os.path.lexists(path) and path.strip("/"):
        path = os.path.dirname(path)
    return os.access(path, os.W_OK)


def _is_dropped(name: str, spec: SandboxSpec) -> bool:
    if name in DROPPED:
        return True
    if name.upper() in PROXIES:
        # A proxy would swallow the requests to the command's own loopback.
        return not spec.network
    return is_credential(name, spec)


def is_credential(name: str, spec: SandboxSpec) -> bool:
    if name in spec.allowed_variables:
        return False
    name = name.upper()
    if name.startswith((*PRIVATE_PREFIXES, *spec.private_variables)) or name.endswith(PRIVATE_SUFFIXES):
        return True
    if name.startswith((*SERVICE_PREFIXES, *spec.agent_variables)):
        return not SECRET_WORDS.isdisjoint(name.split("_"))
    return False
