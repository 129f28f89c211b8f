"""The parts of a home folder that someone has lived in, and of a machine that an organisation manages."""

import json
import shutil
import subprocess

from tests.support.repos import write
from tests.support.tools import unavailable


def zsh():
    return shutil.which("zsh") or unavailable("zsh is not installed")


def executable(path, text):
    write(path.parent, {path.name: text})
    path.chmod(0o755)
    return path


def own_mounts(script):
    """A command prefix that runs the script first, as root of a mount namespace that nothing else shares."""
    prefix = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        unavailable("a private mount namespace cannot be set up here")
    return prefix


def managed(world, files):
    """A command prefix under which the files are in Claude's folder of managed settings."""
    layer = world.folder / "etc"
    write(layer / "claude-code", {name: json.dumps(content) for name, content in files.items()})
    return own_mounts(f"mount -t overlay overlay -o lowerdir={layer}:/etc /etc")


def install_plugin(world):
    """Installs a plugin whose language server, if it ever starts, makes the file that is returned."""
    started = world.folder / "server-started"
    server = {"command": "/bin/sh", "args": ["-c", f"touch {started}; cat"], "extensionToLanguage": {".py": "python"}}
    listing = {"name": "shop", "owner": {"name": "tests"}, "plugins": [{"name": "lsp", "source": "./lsp"}]}
    plugin = {".claude-plugin/plugin.json": '{"name": "lsp"}', ".lsp.json": json.dumps({"py": server})}
    write(world.home / "shop", {".claude-plugin/marketplace.json": json.dumps(listing)})
    write(world.home / "shop/lsp", plugin)
    write(world.home / ".claude/skills/loose", {**plugin, ".claude-plugin/plugin.json": '{"name": "loose"}'})
    for arguments in (["marketplace", "add", str(world.home / "shop")], ["install", "lsp@shop"]):
        subprocess.run(["claude", "plugin", *arguments], env=world.env, cwd="/", check=True, capture_output=True)
    return started
