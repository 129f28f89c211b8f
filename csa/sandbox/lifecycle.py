"""The sandbox of one attempt."""

import marshal
import os
import shlex
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType

from csa.sandbox import private_folder
from csa.sandbox.placeholders import Placeholders
from csa.sandbox.plan import Layering, interpreter, make_spec
from csa.sandbox.spec import LAYER_SOCKET
from csa.types.task import Confinement

EXEMPT_VARIABLE = "CSA_SANDBOX_EXEMPT"
# The confining program. Each module follows those that it imports.
PROGRAM_MODULES = (
    *("spec", "kernel", "landlock", "namespaces", "mount_steps", "mounts"),
    *("environment", "placeholders", "sockets", "confine"),
)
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
    """An attempt's sandbox. Inside a `with` block, `program` runs the shell text that is its one argument, confined.

    The run records are out of the commands' sight, but for the tree and the folders in `readable`. The agents' logins
    are hidden besides the paths in `hidden`.
    """

    def __init__(
        self,
        *,
        root: str,
        tree: str,
        scopes: Sequence[str],
        allow_write: Sequence[str],
        allow_network: bool,
        hidden: Sequence[str],
        home: str,
        nonce: str,
        readable: Sequence[str] = (),
        layering: Layering | None = None,
    ) -> None:
        # Imported here so that `sweep`, and the check for support, work on a Python without ctypes.
        from csa.sandbox.landlock import abi_version

        self._nonce = nonce
        self._folder = private_folder.new_folder_path(nonce)
        self._spec = spec = make_spec(
            root=os.path.realpath(root),
            tree=os.path.realpath(tree),
            scopes=scopes,
            allow_write=allow_write,
            allow_network=allow_network,
            hidden=hidden,
            readable=readable,
            home=os.path.realpath(home),
            folder=self._folder,
            landlock_abi=abi_version(),
            layering=layering or Layering(),
        )
        self.program = f"{self._folder}/confine"
        self.layer_socket = f"{self._folder}/{LAYER_SOCKET}"
        self.shell = spec.shell
        self.temp = spec.temp
        self.confinement = Confinement(
            landlock_abi=spec.landlock_abi,
            writable=spec.writable,
            read_only=spec.read_only,
            hidden=sorted({*spec.hidden, *spec.emptied}),
            network=allow_network,
        )

    @property
    def exempt_environment(self) -> dict[str, str]:
        """The variables with which `program` confines nothing. Claude starts its MCP servers through it too."""
        return {EXEMPT_VARIABLE: self._nonce}

    def __enter__(self) -> "Sandbox":
        os.makedirs(self._folder, 0o700, exist_ok=True)
        try:
            self._install()
        except BaseException:
            private_folder.remove_folder(self._folder)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        sweep(self._nonce, self._spec.tree)

    def drop_placeholders(self) -> None:
        """Removes the untouched stand-ins that a killed command left for missing scopes."""
        _drop_placeholders(self._folder, self._spec.tree)

    def _install(self) -> None:
        os.makedirs(self.temp, 0o700, exist_ok=True)
        if self._spec.private_tmp:
            os.makedirs(self._spec.private_tmp, 0o700, exist_ok=True)
        # A copy, because the worker's task may be to edit csa.
        with open(f"{self._folder}/modules", "wb") as modules:
            marshal.dump([_compiled(name) for name in PROGRAM_MODULES], modules)
        with open(f"{self._folder}/spec", "wb") as spec:
            marshal.dump(vars(self._spec), spec)
        with open(os.open(self.program, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700), "wb") as program:
            program.write(os.fsencode(self._script()))

    def _script(self) -> str:
        python = shlex.join([interpreter(), "-I", "-S", "-c", BOOTSTRAP, self._folder])
        return (
            "#!/bin/sh\n"
            f'if [ "${EXEMPT_VARIABLE}" = {self._nonce} ]; then exec /bin/sh -c "exec $1"; fi\n'
            f'exec {python} "$@"\n'
        )


def sweep(nonce: str, tree: str) -> None:
    """Removes what an attempt's sandbox left: untouched placeholders, the program and the temporary folders."""
    for folder in private_folder.existing_folders(nonce):
        _drop_placeholders(folder, os.path.realpath(tree))
        private_folder.remove_folder(folder)


def _compiled(module: str) -> tuple[str, CodeType | None]:
    """The full name and the code of one of this package's modules."""
    name = f"csa.sandbox.{module}"
    path = os.path.join(os.path.dirname(__file__), f"{module}.py")
    return name, SourceFileLoader(name, path).get_code(name)


def _drop_placeholders(folder: str, tree: str) -> None:
    list_file = f"{folder}/placeholders"
    if not os.path.exists(list_file):
        return
    placeholders = Placeholders(list_file, tree)
    try:
        placeholders.drop()
    finally:
        placeholders.close()
