"""The proxy behind `--allow-domain`. Its rules are tried as pure functions, and the rest on an island."""

import os
import signal
import textwrap
from pathlib import Path

import pytest

from csa.launcher.descendants import parents_of_all
from csa.sandbox.lifecycle import sweep
from csa.sandbox.proxy import is_local, is_named, users_proxy
from tests.support.islands import mock_internet
from tests.support.repos import write
from tests.support.world import is_running, wait_for

LOCAL = (
    "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 100.100.100.200 224.0.0.1 :: ::1 fe80::1%eth0 fd00:ec2::254 "
    "::ffff:127.0.0.1 ::ffff:169.254.0.1 64:ff9b::7f00:1 2002:a9fe:a9fe::"
)
OTHERS = "192.0.2.1 10.0.0.1 192.168.1.1 2001:db8::1 fd12::1 ::ffff:192.0.2.1 64:ff9b::c000:201"
RAW = """
    import os, socket, sys
    client = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
    client.sendall(sys.stdin.buffer.read())
    print(client.makefile(errors="replace").read())
"""


def test_which_addresses_are_local():
    assert list(filter(is_local, f"{LOCAL} {OTHERS}".split())) == LOCAL.split()


def test_which_hosts_are_named():
    hosts = ["a.test", "x.a.test", "b.test", "x.b.test", "y.x.b.test", "xb.test", "a.test.evil.test", "192.0.2.1"]
    named = [host for host in hosts if is_named(host, ["a.test", "*.b.test", "*.2.1"])]
    assert named == ["a.test", "x.b.test", "y.x.b.test"]


def test_the_users_proxy_is_used_but_for_their_exceptions():
    environment = {"HTTPS_PROXY": "gate.test:3128", "no_proxy": "localhost, .corp.test,10.0.0.0/8"}
    hosts = ["a.test", "corp.test", "x.corp.test", "xcorp.test", "10.1.2.3", "192.0.2.1"]
    assert [host for host in hosts if users_proxy(environment, "https", host)] == ["a.test", "xcorp.test", "192.0.2.1"]
    assert users_proxy(environment, "https", "a.test").port == 3128
    assert users_proxy(environment, "http", "a.test") is None


@pytest.fixture
def online(own_world):
    write(own_world.outside, {"page": "the page\n", "raw.py": textwrap.dedent(RAW)})
    with mock_internet(own_world.outside) as own_world.prefix:
        own_world.environment["CURL_CA_BUNDLE"] = str(own_world.outside / "cert.pem")
        yield own_world


def send_raw(world, request):
    return world.start(f"{world.python} -S {world.outside}/raw.py").communicate(request, timeout=30)[0]


def requests(world):
    return (world.outside / "requests.log").read_text().splitlines()


def test_only_named_hosts_are_reached_and_only_through_the_proxy(online):
    online.sandbox(domains=["index.test", "local.test"])
    fetch = "curl -s http://index.test/page https://index.test/page; "
    post = "curl -sd sized http://index.test; echo ' chunked' | curl -sT - -X POST http://index.test/up"
    assert online.succeeds(fetch + post) == "the page\nthe page\nsized chunked\n"
    assert "not among the allowed domains" in online.succeeds("curl -s http://second.test/page")
    assert "loopback" in online.succeeds("curl -s http://local.test/page")
    online.succeeds("! curl -s https://files.index.test/page && ! curl -s --noproxy '*' http://192.0.2.1/page")
    assert [line.split()[2] for line in requests(online)] == ["index.test"] * 4


def test_malformed_and_oversized_requests_are_refused(online):
    online.sandbox(domains=["index.test"])
    start = "POST http://index.test/ HTTP/1.1\r\n"
    expected = {
        f"{start}X: {'x' * 70_000}\r\n\r\n": "431",
        f"{start}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n": "400",
        "CONNECT index.test\x01:443 HTTP/1.1\r\n\r\n": "400",
        "GET /page HTTP/1.1\r\nHost: index.test\r\n\r\n": "400",
        "GET http://index.test@second.test/page HTTP/1.1\r\n\r\n": "403",
    }
    assert [send_raw(online, request).split()[1] for request in expected] == list(expected.values())
    assert not (online.outside / "requests.log").exists()


def test_it_chains_to_the_users_proxy_and_lets_no_second_request_through(online):
    users = {"http_proxy": "http://me:pass%21@127.0.0.1:3128", "https_proxy": "http://me:pass%21@127.0.0.1:3128"}
    online.sandbox(domains=["index.test"], env=users)
    output = online.succeeds("curl -s https://index.test/page http://index.test/page; env", env=users)
    assert output.startswith("the page\nfrom the company's proxy") and "pass%21" not in output
    send_raw(online, "GET http://index.test/ HTTP/1.1\r\n\r\nGET http://second.test/ HTTP/1.1\r\n\r\n")
    assert "3128 CONNECT index.test:443 index.test:443 Basic bWU6cGFzcyE=" in requests(online)
    assert "second.test" not in str(requests(online))


@pytest.mark.parametrize("victim", ["proxy", "launcher"])
def test_a_death_leaves_no_network_and_no_process(online, victim):
    online.sandbox(domains=["index.test"])
    online.succeeds("curl -s http://index.test/page; sleep 600 >/dev/null 2>&1 &")
    parents = parents_of_all()
    helpers = [pid for pid in parents if parents[pid] == online.launcher.pid]
    (proxy,) = [pid for pid in helpers if b"csa.sandbox.relay" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    if victim == "proxy":
        os.kill(proxy, signal.SIGKILL)
        wait_for(lambda: not is_running(proxy))
        assert online.run("curl -s http://index.test/page").code == 7
    else:
        inner = [pid for pid in parents if parents[pid] in helpers or parents.get(parents[pid]) in helpers]
        online.launcher.kill()
        assert len(inner) == 2
        wait_for(lambda: not any(map(is_running, [*helpers, *inner])))
        sweep(online.nonce, str(online.tree))
