"""A sandbox's private folder, with the confining program and the temporary files that its steps share."""

import marshal
import os
import shlex
from importlib.machinery import SourceFileLoader
from types import CodeType

from csa.providers.base import Confined
from csa.providers.shell import system_bash
from csa.sandbox import private_folder
from csa.sandbox.placeholders import Placeholders
from csa.sandbox.plan import Plan, Terms, interpreter, make_plan

EXEMPT_VARIABLE = "CSA_SANDBOX_EXEMPT"
# The confining program. Each module follows those that it imports.
PROGRAM_MODULES = (
    *("spec", "kernel", "landlock", "seccomp", "namespaces"),
    *("mount_steps", "mounts", "environment", "confine"),
)
# The lists of the placeholders that last for a command, and for a step.
PLACEHOLDER_LISTS = ("placeholders", "step-placeholders")
# Runs them from one file of compiled code, which is quicker than finding and importing each.
BOOTSTRAP = """\
import marshal, sys
with open(sys.argv[1] + "/modules", "rb") as file:
    modules = marshal.loads(file.read())
sys.modules["csa.sandbox"] = type(sys)("csa.sandbox")
for name, code in modules:
    module = sys.modules[name] = type(sys)(name)
    exec(code, vars(module))
module.main(sys.argv[1], sys.argv[2:])
"""


class Sandbox:
    """It is in place inside a `with` block. A `trial` shares nothing with the attempt's own sandbox."""

    def __init__(self, nonce: str, *, trial: bool = False) -> None:
        self._nonce = nonce
        self.folder = private_folder.new_folder_path(nonce)
        self._all_folders = os.path.dirname(self.folder)
        if trial:
            self.folder += "/trial"
        # Claude starts its MCP servers through the program too, and the variable lets them out.
        exempt = {EXEMPT_VARIABLE: nonce}
        self.confined = Confined(f"{self.folder}/confine", system_bash(), f"{self.folder}/tmp", exempt)

    def __enter__(self) -> "Sandbox":
        try:
            self._install()
        except BaseException:
            private_folder.remove_folder(self.folder)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        private_folder.remove_folder(self.folder)

    def plan(self, terms: Terms) -> Plan:
        return make_plan(terms, self.folder, self._all_folders)

    def _install(self) -> None:
        for name in ("", "tmp", "slash-tmp"):
            os.makedirs(f"{self.folder}/{name}", 0o700, exist_ok=True)
        # A copy, because the worker's task may be to edit csa.
        with open(f"{self.folder}/modules", "wb") as modules:
            marshal.dump([_compiled(name) for name in PROGRAM_MODULES], modules)
        with open(os.open(self.confined.program, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700), "wb") as program:
            program.write(os.fsencode(self._script()))

    def _script(self) -> str:
        python = shlex.join([interpreter(), "-I", "-S", "-c", BOOTSTRAP, self.folder])
        return (
            "#!/bin/sh\n"
            f'if [ "${EXEMPT_VARIABLE}" = {self._nonce} ]; then exec /bin/sh -c "exec $1"; fi\n'
            f'exec {python} "$@"\n'
        )


def sweep(nonce: str, tree: str) -> None:
    """Removes what an attempt's sandbox left: untouched placeholders, the program and the temporary folders."""
    for folder in private_folder.existing_folders(nonce):
        for name in PLACEHOLDER_LISTS:
            Placeholders(f"{folder}/{name}", os.path.realpath(tree)).drop()
        private_folder.remove_folder(folder)


def _compiled(module: str) -> tuple[str, CodeType | None]:
    """The full name and the code of one of this package's modules."""
    name = f"csa.sandbox.{module}"
    path = os.path.join(os.path.dirname(__file__), f"{module}.py")
    return name, SourceFileLoader(name, path).get_code(name)
