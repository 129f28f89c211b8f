"""Servers, ports, domains, and the record of what was refused. Every host is a mock on an island."""

import glob
import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import ExitStack

import pytest

from tests.sandbox.conftest import supported  # noqa: F401
from tests.support.islands import ADDRESS, island, mock_internet
from tests.support.repos import commit, write
from tests.support.sandboxed import delegate, follow, outcomes, outputs
from tests.support.tools import unavailable
from tests.support.users import ORDINARY, ROOT
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("supported")
WHEEL = "left-1.0-py3-none-any.whl"


def publish(folder):
    """One package for pip, whose file is on a second host, and one for npm."""
    write(folder, {"simple/left/index.html": f'<a href="https://files.index.test/{WHEEL}">{WHEEL}</a>'})
    with zipfile.ZipFile(folder / WHEEL, "w") as wheel:
        wheel.writestr("left.py", "print('from pip')\n")
        wheel.writestr("left-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: left\nVersion: 1.0\n")
        wheel.writestr("left-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("left-1.0.dist-info/RECORD", "")
    package = {"name": "right", "version": "1.0.0"}
    with tarfile.open(folder / "right.tgz", "w:gz") as archive:
        for name, content in (("package.json", json.dumps(package)), ("index.js", "console.log('from npm')")):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))
    digest = hashlib.sha1((folder / "right.tgz").read_bytes()).hexdigest()
    package["dist"] = {"tarball": "http://index.test/right.tgz", "shasum": digest}
    listing = {"name": "right", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}}
    write(folder, {"right": json.dumps(listing)})


@pytest.fixture
def online(stub):
    """The words that run csa on an island with the mock hosts."""
    publish(stub.home / "hosts")
    stub.env.update(CURL_CA_BUNDLE=str(stub.home / "hosts/cert.pem"), PIP_CERT=str(stub.home / "hosts/cert.pem"))
    with mock_internet(stub.home / "hosts") as prefix:
        yield [*prefix, "env", "-C", stub.repo]


def test_pip_and_npm_install_from_an_allowed_index_and_from_no_other(stub, online):
    if not shutil.which("npm", path=stub.env["PATH"]):
        unavailable("npm is not installed")
    commit(stub.repo, {".gitignore": "build/\nnode_modules/\n", "package.json": "{}"})
    write(stub.home, {".npmrc": "registry=http://index.test/\n//index.test/:_authToken=made-up\n"})
    pip = f"{sys.executable} -m pip -q --disable-pip-version-check install --retries 0 --root-user-action ignore"
    commands = [
        f"{pip} -i https://index.test/simple -t build left && {sys.executable} build/left.py",
        "npm install --silent --no-audit --no-update-notifier right && node node_modules/right; cat ~/.npmrc; :",
        "! curl -sf http://me:secret@second.test/right?token=secret",
    ]
    run = delegate(stub, commands, "--allow-domain", "index.test", "--allow-domain", "*.index.test", prefix=online)
    from_pip, from_npm, second = outputs(stub)
    assert from_pip == "from pip\n" and from_npm.startswith("from npm\n") and "made-up" not in from_npm
    assert "--allow-domain second.test" in second and "--allow-domain second.test" in run["hint"]
    assert "second.test" not in (stub.home / "hosts/requests.log").read_text()
    log = (stub.runs / "t/a1/network.log").read_text()
    assert log == "index.test allowed\nfiles.index.test allowed\nsecond.test not-named\n"
    assert not (stub.home / ".npm").exists()


def test_each_hint_about_a_host_works(stub, online):
    commands = ["touch new; curl -so /dev/null https://index.test/right"]
    run = delegate(stub, commands, prefix=online)
    assert run["status"] == "complete" and outcomes(stub)[0].code != 0
    commands.append("curl -so /dev/null --noproxy '*' http://index.test/right")
    run = follow(stub, run, commands, "refused_host", prefix=online)
    assert [outcome.code == 0 for outcome in outcomes(stub)] == [True, False]
    run = follow(stub, run, commands, "refused_host", prefix=online)
    assert outputs(stub) == ["", ""] and run["refused"] == []


@pytest.mark.parametrize(
    ("command", "code"),
    [("curl -sf http://local.test/right", "refused_host"), (f": < /dev/tcp/{ADDRESS}/80", "refused_network")],
)
def test_what_only_the_whole_network_reaches(stub, online, command, code):
    run = delegate(
        stub, ["touch new"], "--allow-domain", "local.test", "--rounds", 1, "--verify", command, prefix=online
    )
    assert run["status"] == "failed" and "--allow-network" in run["verify"]["hint"]
    assert follow(stub, run, [], code, prefix=online)["status"] == "complete"


@pytest.fixture
def postgres(stub):
    """Debian's PostgreSQL on an island, with its socket in the home folder."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None) or unavailable("PostgreSQL is not installed")
    stub.env["PATH"] += f":{programs}"
    data = stub.home / "database"
    with ExitStack() as stack:
        prefix = stack.enter_context(island("ip link set lo up", own_network=True))
        options = {"env": stub.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([*prefix, *ORDINARY, "initdb", "-NU", "shop", "--no-locale", data], check=True, **options)
        server = stack.enter_context(
            subprocess.Popen([*prefix, *ORDINARY, "postgres", "-FD", data, "-k", data], **options)
        )
        stack.callback(server.terminate)
        wait_for(lambda: subprocess.run([*prefix, "pg_isready", "-U", "shop", "-h", data], **options).returncode == 0)
        yield [*prefix, "env", "-C", stub.repo]


def test_tests_that_skip_themselves_are_given_their_database_and_their_key(stub, postgres):
    ask = "psql -U shop postgres -Atc 'select 6 * 7' 2>/dev/null -h"
    tests = f"""
        {ask} localhost || echo skipped
        {ask} {stub.home}/database || echo skipped
        echo ${{SHOP_API_KEY-skipped}}
    """
    commit(stub.repo, {"tests.sh": tests})
    stub.env.update(SHOP_API_KEY="made-up", OTHER_API_KEY="made-up")
    run = delegate(stub, ["touch new"], "--verify", "sh tests.sh", prefix=postgres)
    assert run["status"] == "complete" and run["verify"]["output"].startswith("skipped\n" * 3)
    assert "--allow-port 5432" in run["hint"] and "OTHER_API_KEY" not in run["hint"]
    run = follow(stub, run, [], "refused_port", "refused_socket", "refused_variable", prefix=postgres)
    assert (run["verify"]["output"], run["refused"]) == ("42\n42\nmade-up\n", [])


@pytest.mark.parametrize(("scope", "user"), [(".", ROOT), ("src", ORDINARY)], ids=["whole-tree", "write-layer"])
def test_a_later_command_reaches_and_stops_a_server(stub, scope, user):
    server = f"mkdir -p build; {sys.executable} -um http.server -b 127.0.0.1 8123 > build/log 2>&1 &"
    on_socket = "import socket as s, time; a = s.create_server('/tmp/own', family=1); time.sleep(600)"
    commands = [
        f'{server} echo $! > /tmp/pid; {sys.executable} -c "{on_socket}" & until test -S /tmp/own; do sleep 0.02; done',
        "until curl -s localhost:8123/README.md; do sleep 0.02; done; grep -c GET build/log",
        f"""{sys.executable} -c "import socket; socket.socket(1).connect('/tmp/own')" """,
        "kill $(cat /tmp/pid) && while curl -so /dev/null localhost:8123; do sleep 0.02; done; touch src/new",
    ]
    run = delegate(stub, commands, "--scope", scope, "--verify", "test -s build/log", prefix=user)
    assert outputs(stub) == ["", "# shop\n1\n", "", ""]
    assert (run["status"], run["refused"]) == ("complete", [])


def test_a_socket_in_the_real_tmp_is_named_though_nothing_says_that_it_was_tried(stub):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.create_server(f"{folder}/db", family=socket.AF_UNIX):
        check = f"""{sys.executable} -c "import socket; print(socket.socket(1).connect_ex('{folder}/db') == 0)" """
        run = delegate(stub, ["touch new"], "--verify", check)
        assert run["verify"]["output"].startswith("False\n")
        assert follow(stub, run, [], "refused_socket")["verify"]["output"] == "True\n"
