"""Where well-known programs keep the user's secrets. The agents' logins are known to their adapters."""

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
)


def credential_paths(home: str) -> list[str]:
    """Absolute paths of files and folders, whether or not they exist."""
    return [posixpath.join(home, name) for name in _IN_HOME]
