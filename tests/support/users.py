"""Command prefixes under which csa runs as another kind of user, or on a machine that refuses namespaces."""

import pytest


def as_user(uid):
    return ["unshare", "--user", f"--map-user={uid}", f"--map-group={uid}"]


ROOT, ORDINARY = as_user(0), as_user(1000)
# Whoever runs the suite, csa runs once as root and once as a user with no capabilities.
USERS = pytest.mark.parametrize("user", [ROOT, ORDINARY], ids=["root", "ordinary"])
# The limit is that of the new namespace alone.
NO_NAMESPACES = [*ROOT, "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
