"""The environment of a confined command."""

from csa.sandbox.spec import SandboxSpec

DROPPED_PREFIXES = ("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "AWS_CONTAINER_", "CLAUDE_CODE_MESSAGING_")
DROPPED_SUFFIXES = ("_API_KEY", "_APIKEY")
PROVIDER_PREFIXES = (
    *("CLAUDE", "CODEX_", "CURSOR_", "OPENCODE_", "COPILOT_", "GH_", "GITHUB_", "HF_", "HUGGING", "REPLICATE_"),
    *("AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUDFLARE_"),
)
SECRET_WORDS = frozenset(("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "AUTH"))
# BASH_ENV names a script that could export the credentials again; the others lead out of the sandbox.
DROPPED = ("BASH_ENV", "CLAUDE_CODE_SHELL_PREFIX", "SSH_AUTH_SOCK", "WSL_INTEROP", "OPENCODE_CONFIG_CONTENT")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
# Tools that fail when they cannot write their cache, and where in the home folder it usually is.
CACHES = {
    "npm_config_cache": ".npm",
    "GOCACHE": ".cache/go-build",
    "UV_CACHE_DIR": ".cache/uv",
}


def is_credential(name: str) -> bool:
    name = name.upper()
    if name.startswith(DROPPED_PREFIXES) or name.endswith(DROPPED_SUFFIXES):
        return True
    return name.startswith(PROVIDER_PREFIXES) and not SECRET_WORDS.isdisjoint(name.split("_"))


def confined_environment(inherited: dict[str, str], spec: SandboxSpec) -> dict[str, str]:
    environment = {
        name: value
        for name, value in inherited.items()
        # A proxy would swallow the requests to the command's own loopback.
        if not (is_credential(name) or name in DROPPED or (name.upper() in PROXIES and not spec.network))
    }
    environment["TMPDIR"] = spec.temp
    for name, usual in CACHES.items():
        if not spec.opens(environment.get(name) or f"{spec.home}/{usual}"):
            environment[name] = f"{spec.temp}/cache/{name.lower()}"
    if not spec.network:
        # `uv run` would rebuild the project for its new path, and could not fetch what that takes.
        environment.setdefault("UV_NO_SYNC", "1")
    if not spec.opens(spec.tree):
        # With no layer, the caches that usually lie in the tree have to go elsewhere.
        environment["RUFF_CACHE_DIR"] = f"{spec.temp}/cache/ruff"
        environment["MYPY_CACHE_DIR"] = f"{spec.temp}/cache/mypy"
        options = environment.get("PYTEST_ADDOPTS", "")
        environment["PYTEST_ADDOPTS"] = f"-o cache_dir={spec.temp}/cache/pytest {options}".rstrip()
    return environment
