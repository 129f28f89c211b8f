"""Where well-known programs keep the user's secrets."""

import posixpath

_IN_HOME = (
    # Keys and password stores.
    ".ssh",
    ".gnupg",
    ".password-store",
    ".local/share/keyrings",
    ".netrc",
    ".pgpass",
    ".vault-token",
    # Clouds and containers.
    ".aws",
    ".azure",
    ".config/gcloud",
    ".config/doctl",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".config/containers/auth.json",
    ".terraform.d/credentials.tfrc.json",
    # Code hosts and package registries.
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/glab-cli",
    ".npmrc",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".cache/huggingface/token",
    # Agent logins. Only the files, since workers read skills and saved tool output from the folders around them.
    ".claude/.credentials.json",
    ".claude.json",
    ".codex/auth.json",
    ".local/share/opencode/auth.json",
    ".local/share/opencode/mcp-auth.json",
    ".pi/agent/auth.json",
    ".config/cursor/auth.json",
    ".cursor/auth.json",
)


def credential_paths(home: str) -> list[str]:
    """Absolute paths of files and folders, whether or not they exist."""
    return [posixpath.join(home, name) for name in _IN_HOME]
