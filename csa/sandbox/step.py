"""The launcher's side of the sandbox for one run of the worker or of `--verify`. It lets each command in."""

import marshal
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Protocol

from csa.sandbox import network
from csa.sandbox.lifecycle import PLACEHOLDER_LISTS, Sandbox
from csa.sandbox.placeholders import Placeholders
from csa.sandbox.plan import NPM_SETTINGS, Terms
from csa.sandbox.relay import Relay
from csa.sandbox.sockets import Decoys
from csa.sandbox.spec import LAUNCHER_SOCKET, ConfiningError, SandboxSpec, within
from csa.sandbox.warden import Warden
from csa.scope import contains
from csa.system.files import is_folder, names_in, remove_tree, write_all, write_file
from csa.system.temporary import memory_file


class EventLoop(Protocol):
    # The processes that serve the commands, as against those that a command has left running.
    helpers: set[int]

    def watch(self, descriptor: int, callback: Callable[[], None]) -> None: ...

    def forget(self, descriptor: int) -> None: ...


class StepOwner:
    """What a step asks of whoever runs it. These answers suit a step with no view, git copy or write layer."""

    # Takes a new child into the view.
    join: Callable[[str], None] | None = None

    def git_folder(self) -> str | None:
        """The git folder that commands are to use in place of the tree's own."""
        return None

    def fetched(self, host: str, outcome: str) -> None:
        """A command has asked the proxy for a host. The outcomes are in `proxy`."""

    def command_ended(self, step: "SandboxStep") -> str:
        """Returns what to add to the command's output."""
        return ""


class SandboxStep:
    """Inside a `with` block, the sandbox's program runs commands on these terms. Leave it when none is alive.

    Nothing is started until the first command asks, so a step without one costs little.
    """

    def __init__(self, sandbox: Sandbox, terms: Terms, loop: EventLoop, owner: StepOwner | None = None) -> None:
        self.plan = sandbox.plan(terms)
        self.traffic = network.Traffic()
        self.decoys = Decoys(f"{sandbox.folder}/decoys", self.plan.moved)
        self._folder = sandbox.folder
        self._terms = terms
        self._loop = loop
        self._owner = owner or StepOwner()
        lists = (Placeholders(f"{sandbox.folder}/{name}", terms.tree, terms.window) for name in PLACEHOLDER_LISTS)
        self._for_command, self._for_step = lists
        self._commands: set[socket.socket] = set()
        self._warden: Warden | None = None
        self._relay: Relay | None = None
        self._variables: dict[str, str] = {}
        self._git_folder: str | None = None
        # Undoes what `_start_warden` has set up.
        self._kept = ExitStack()

    def __enter__(self) -> "SandboxStep":
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/{LAUNCHER_SOCKET}")
        self._listener.listen()
        self._loop.watch(self._listener.fileno(), self._admit)
        return self

    def __exit__(self, *_: object) -> None:
        for connection in (self._listener, *self._commands):
            self._loop.forget(connection.fileno())
            connection.close()
        self._commands.clear()
        remove_tree(f"{self._folder}/{LAUNCHER_SOCKET}")
        self._stop_warden()
        self._for_command.drop()
        self._for_step.drop()

    @property
    def has_commands(self) -> bool:
        return bool(self._commands)

    @property
    def init(self) -> int | None:
        """The first process of the commands' PID namespace, once they have one. It adopts what they leave running."""
        return self._warden.init if self._warden else None

    @property
    def has_leftovers(self) -> bool:
        """Between commands: whether a process that one of them started still runs."""
        if self.init is None:
            return False
        return sum(map(str.isdigit, names_in(f"/proc/{self.init}/root/proc"))) > 1

    def _admit(self) -> None:
        command, _ = self._listener.accept()
        try:
            self._send_terms(command)
        except (ConfiningError, OSError) as error:
            complaint = str(error)
            if isinstance(error, OSError):
                complaint = f"prepare the sandbox: {error}"
            with command, suppress(OSError):
                command.send(os.fsencode(complaint), socket.MSG_NOSIGNAL)
            return
        self._commands.add(command)
        self._loop.watch(command.fileno(), partial(self._see_off, command))

    def _send_terms(self, command: socket.socket) -> None:
        if self._warden is None or not self._warden.is_alive:
            self._stop_warden()
            self._warden = self._start_warden()
        spec = self._spec_now(self._warden)
        self._for_command.create(self._placeholders(spec.writable, lasting=False))
        terms = memory_file()
        try:
            write_all(terms, marshal.dumps((vars(spec), [*self._for_command.folders(), *self._for_step.folders()])))
            socket.send_fds(command, [b"."], [terms, *self._warden.namespaces.values()], socket.MSG_NOSIGNAL)
        finally:
            os.close(terms)

    def _see_off(self, command: socket.socket) -> None:
        """The command has ended, or its program was killed."""
        self._loop.forget(command.fileno())
        self._commands.remove(command)
        if not self._commands:
            self._for_command.drop()
        self._read_traffic()
        with command:
            notice = self._owner.command_ended(self)
            with suppress(OSError):
                command.send(os.fsencode(notice), socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def _placeholders(self, writable: list[str], *, lasting: bool) -> dict[str, bytes | None]:
        """One for an `--allow-write` path lasts for the step, since the warden may have it mounted."""
        wanted = {}
        for path, content in self.plan.placeholders.items():
            lasts = path in writable and not contains(self._terms.tree, path)
            is_layered = path in self.plan.scopes and path not in writable
            if lasts == lasting and within(writable, path) and not is_layered:
                wanted[path] = content
        return wanted

    def _spec_now(self, warden: Warden) -> SandboxSpec:
        spec = SandboxSpec(**vars(self.plan.spec))
        spec.namespaces = list(warden.namespaces)
        spec.added_variables = self._variables
        spec.caches = warden.caches
        # An overlay's mask does what freezing does, but not for what is passed through it.
        real = self.plan.warden.caches.passed_through
        spec.frozen = [path for path in spec.frozen if not within(spec.caches, path) or within(real, path)]
        if warden.can_layer:
            # A file that is mounted cannot be replaced, and a missing path cannot be mounted.
            layered = [path for path in self.plan.scopes if not is_folder(self._terms.window + path)]
            spec.writable = [path for path in spec.writable if path not in layered]
        else:
            spec.layer = None
        if self._git_folder is not None:
            spec.writable = [*spec.writable, self._git_folder]
        spec.decoys = self.decoys.for_command(spec)
        return spec

    def _start_warden(self) -> Warden:
        terms, plan = self._terms, self.plan.warden
        self._for_step.create(self._placeholders(self.plan.spec.writable, lasting=True))
        self.decoys.plant_in_tmp(self.plan.spec)
        binds = self._git_binds()
        if plan.own_network:
            binds.update(network.resolver_files(self._folder))
        listeners = []
        for number, (shown_at, real) in enumerate(self.plan.relayed.items()):
            binds[shown_at] = f"{self._folder}/{number}.sock"
            remove_tree(binds[shown_at])
            listener = self._kept.enter_context(socket.create_server(binds[shown_at], family=socket.AF_UNIX))
            listeners.append((real, listener))
        warden = Warden(plan.copy(binds=binds), self._owner.join)
        self._kept.callback(warden.close)
        self._loop.helpers.update(filter(None, (warden.pid, warden.init)))
        self._kept.callback(self._loop.helpers.clear)
        if terms.allow_network or terms.ports or terms.domains:
            self._variables.update(network.npm_variables(terms.home, f"{self._folder}/{NPM_SETTINGS}"))
        for purpose, opened in warden.sockets:
            if purpose in (network.REPLIES, network.QUERIES):
                self._watch(opened.fileno(), partial(self.traffic.read, purpose, opened))
                continue
            listeners.append((purpose, opened))
            if purpose == network.PROXY:
                self._variables.update(network.proxy_variables(opened.getsockname()[1]))
        if listeners:
            self._relay = Relay(listeners, terms.domains, self._owner.fetched)
            self._kept.callback(self._relay.close)
            self._loop.helpers.add(self._relay.pid)
            self._watch(self._relay.reports, self._read_reports)
        return warden

    def _git_binds(self) -> dict[str, str]:
        """The copy is shown outside the tree, where `git clean` cannot reach it."""
        copy = self._owner.git_folder()
        if copy is None:
            return {}
        self._git_folder = f"{self._folder}/git"
        os.makedirs(self._git_folder, exist_ok=True)
        write_file(f"{self._folder}/git-pointer", os.fsencode(f"gitdir: {self._git_folder}\n"))
        # The copy's index is the commands' own to refresh.
        self._variables["GIT_OPTIONAL_LOCKS"] = "1"
        return {self._git_folder: copy, f"{self._terms.tree}/.git": f"{self._folder}/git-pointer"}

    def _watch(self, descriptor: int, callback: Callable[[], None]) -> None:
        self._loop.watch(descriptor, callback)
        self._kept.callback(self._loop.forget, descriptor)

    def _read_reports(self) -> None:
        if self._relay is not None and not self._relay.read_reports():
            self._loop.forget(self._relay.reports)

    def _read_traffic(self) -> None:
        self._read_reports()
        for purpose, opened in self._warden.sockets if self._warden else ():
            if purpose in (network.REPLIES, network.QUERIES):
                self.traffic.read(purpose, opened)

    def _stop_warden(self) -> None:
        self._read_traffic()
        self._warden = self._relay = None
        self._kept.close()
