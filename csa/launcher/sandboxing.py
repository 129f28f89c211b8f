"""`--sandbox` as a step of an attempt."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from csa.launcher.context import LaunchContext
from csa.launcher.gate_context import home_folder
from csa.permissions.credentials import credential_paths
from csa.providers.base import Confined
from csa.sandbox.hints import blocked_hint, discard_hint
from csa.sandbox.layer import WriteLayer
from csa.sandbox.lifecycle import Sandbox
from csa.sandbox.plan import Layering
from csa.system.files import remove_tree
from csa.system.text import one_line, some
from csa.types.events import ToolFinished, WorkerEvent
from csa.types.task import Place

OUTPUT_READ = 16_000
MAX_HINTS = 3
LAYER_FOLDER = "layer"


class Sandboxing:
    """An attempt's sandbox, with its write layer and the hints for what it blocked.

    `harmless_among` picks the paths that a command may change outside the scopes. `pins` is a folder on PATH.
    """

    def __init__(self, context: LaunchContext, pins: str, harmless_among: Callable[[set[str]], set[str]]) -> None:
        attempt = self._attempt = context.task.attempt
        self._context = context
        self._hints: list[str] = []
        # The hint for the writes that were last discarded.
        self._discard_hint: str | None = None
        self._layer_folder = f"{context.run_files.path}/{LAYER_FOLDER}"
        self._layer = WriteLayer(f"{self._layer_folder}/upper", context.brief.tree, harmless_among)
        self._sandbox = Sandbox(
            root=context.folder.root,
            tree=context.brief.tree,
            scopes=attempt.scopes,
            allow_write=attempt.allow_write,
            allow_network=attempt.allow_network,
            hidden=credential_paths(home_folder()),
            home=home_folder(),
            nonce=attempt.nonce,
            readable=[context.folder.review, f"{context.run_files.path}/browser", pins],
            layering=self._layering(),
        )

    def __enter__(self) -> "Sandboxing":
        sandbox = self._sandbox.__enter__()
        self._attempt.confinement = sandbox.confinement
        self._confined = Confined(sandbox.program, sandbox.shell, sandbox.temp, sandbox.exempt_environment)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(sandbox.layer_socket)
        self._listener.listen()
        self._context.loop.watch(self._listener.fileno(), self._command_ended)
        return self

    def __exit__(self, *_: object) -> None:
        self._context.loop.forget(self._listener.fileno())
        self._listener.close()
        self._sandbox.__exit__(None, None, None)
        with suppress(OSError):
            remove_tree(self._layer_folder)

    @contextmanager
    def step(self, *, trial: bool = False) -> Iterator[Confined]:
        """The way in for one run of the worker or of `--verify`. Leave it when none of their processes is alive."""
        try:
            yield self._confined
        finally:
            # A killed command has not tidied up after itself.
            self._sandbox.drop_placeholders()
            self._sort_layer()

    def observe(self, event: WorkerEvent) -> None:
        if isinstance(event, ToolFinished):
            self.explain(event.output)

    def explain(self, output: str) -> str | None:
        """Names the flag that would have allowed what the command that has just ended was kept from."""
        hint = blocked_hint(output[-OUTPUT_READ:], self._sandbox.confinement, self._context.brief.workdir)
        self._keep(hint)
        hint, self._discard_hint = hint or self._discard_hint, None
        return hint

    @property
    def hint(self) -> str | None:
        return " ".join(self._hints) or None

    def _keep(self, hint: str | None) -> None:
        if hint and hint not in self._hints and len(self._hints) < MAX_HINTS:
            self._hints.append(hint)

    def _layering(self) -> Layering:
        view = self._context.view
        if view is None:
            return Layering(self._layer_folder)
        plan = view.blueprint
        borrowed = [layer.target for layer in plan.layers if layer.target]
        return Layering(self._layer_folder, borrowed, view.bare_tree, view.source)

    def _command_ended(self) -> None:
        with self._listener.accept()[0] as command:
            if discarded := self._sort_layer():
                notice = f"csa discarded these writes, which are outside the scopes: {some(discarded, limit=10)}"
                with suppress(OSError):
                    command.sendall(f"\n{one_line(notice)}\n".encode())

    def _sort_layer(self) -> list[str]:
        brief = self._context.brief
        discarded = self._layer.discard_the_rest()
        if self._context.task.place is not Place.SHARED:
            self._layer.move_into_tree()
        if discarded:
            self._discard_hint = discard_hint(discarded, brief.tree, brief.workdir)
            self._keep(self._discard_hint)
        return discarded
