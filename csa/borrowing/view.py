"""A view as its users see it: open namespaces that a child can join, and that last for as long as they are open."""

import os
import subprocess

from csa.borrowing.mounts import READY, Blueprint, bare_tree
from csa.sandbox import kernel
from csa.system.files import json_bytes
from csa.system.process import python_main
from csa.types.record import Record


class NoView(Exception):
    """A view cannot be had here. The message is a clause that says why."""


class View(Record):
    """An open view. The numbers are descriptors."""

    user_namespace: int
    mount_namespace: int
    root: int
    blueprint: Blueprint

    @property
    def descriptors(self) -> tuple[int, ...]:
        return self.user_namespace, self.mount_namespace, self.root

    @property
    def window(self) -> str:
        """Put before an absolute path, this gives the file that a process in the view finds there."""
        return f"/proc/self/fd/{self.root}"

    @property
    def source(self) -> str:
        """The user's path, which shows the task's tree too."""
        return self.blueprint.source

    @property
    def bare_tree(self) -> str:
        """The task's tree with nothing mounted in it."""
        return bare_tree(self.blueprint.private)

    @property
    def common_git(self) -> str:
        """The user's git folder, whose usual path is covered."""
        return f"{self.blueprint.private}/.git"

    def join(self, cwd: str) -> None:
        """Runs in a new child. If it fails, so does the spawn: nothing meant for the view runs outside it."""
        kernel.call("setns", self.user_namespace, 0)
        kernel.call("setns", self.mount_namespace, 0)
        os.chdir(cwd)

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def open_view(blueprint: Blueprint) -> View:
    argv = python_main("csa.borrowing.mounts")
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, cwd="/", stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as builder:
        assert builder.stdin is not None and builder.stdout is not None
        builder.stdin.write(json_bytes(blueprint.to_json()))
        builder.stdin.flush()
        said = builder.stdout.read(len(READY))
        if said != READY:
            builder.stdin.close()
            complaint = (said + builder.stdout.read()).decode(errors="replace").strip()
            raise NoView(complaint.rpartition("\n")[2] or "the process that builds it was killed")
        process = f"/proc/{builder.pid}"
        return View(
            user_namespace=os.open(f"{process}/ns/user", os.O_RDONLY),
            mount_namespace=os.open(f"{process}/ns/mnt", os.O_RDONLY),
            root=os.open(f"{process}/root", os.O_PATH),
            blueprint=blueprint,
        )
