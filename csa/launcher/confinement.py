"""`--sandbox` as a step of an attempt."""

from csa.events import Event, ToolFinished
from csa.launcher.policy import home_folder
from csa.permissions.credentials import credential_paths
from csa.providers.base import Confined, Provider
from csa.run import Task
from csa.sandbox.hints import blocked_hint
from csa.sandbox.session import Sandbox
from csa.store.layout import TaskFolder

OUTPUT_READ = 16_000
MAX_HINTS = 3


class Confiner:
    def __init__(self, folder: TaskFolder, task: Task, provider: Provider) -> None:
        attempt = self._attempt = task.attempt
        self._workdir = folder.workdir(task)
        self._hints: list[str] = []
        self._sandbox = Sandbox(
            root=folder.root,
            tree=folder.tree(task),
            scopes=attempt.scopes,
            allow_write=attempt.allow_write,
            allow_network=attempt.allow_network,
            hidden=[*credential_paths(home_folder()), *provider.credential_files()],
            home=home_folder(),
            nonce=attempt.nonce,
            readable=[folder.review, f"{folder.attempt(attempt.number)}/browser"],
        )

    def __enter__(self) -> "Confiner":
        self._sandbox.__enter__()
        self._attempt.confinement = self._sandbox.confinement
        sandbox = self._sandbox
        self.confined = Confined(sandbox.program, sandbox.shell, sandbox.temp, sandbox.exempt_environment)
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.__exit__(None, None, None)

    def tidy(self) -> None:
        self._sandbox.drop_placeholders()

    def observe(self, event: Event) -> None:
        if isinstance(event, ToolFinished):
            self.explain(event.output)

    def explain(self, output: str) -> str | None:
        """Names the flag that would have allowed what a command's output says was blocked."""
        hint = blocked_hint(output[-OUTPUT_READ:], self._sandbox.confinement, self._workdir)
        if hint and hint not in self._hints and len(self._hints) < MAX_HINTS:
            self._hints.append(hint)
        return hint

    @property
    def hint(self) -> str | None:
        return " ".join(self._hints) or None
