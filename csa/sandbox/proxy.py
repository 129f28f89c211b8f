"""The HTTP proxy behind `--allow-domain`. The sandbox has no other way out, so a tool that ignores it just fails.

A connection carries one request or one tunnel. So no later request can ride on a check that an earlier one passed.
"""

import binascii
import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from io import BufferedReader
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

# What became of a request for a host.
ALLOWED, NOT_NAMED, LOCAL, UNREACHABLE = "allowed", "not-named", "local", "unreachable"
MAX_HEAD_BYTES = 64 << 10
CHUNK_BYTES = 64 << 10
PATIENCE_SECONDS = 30
HOST = re.compile(r"[a-z0-9_.-]{1,253}|[0-9a-f:.]{2,45}")
REQUEST_LINE = re.compile(rb"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
HEADER = re.compile(rb"([!-9;-~]+):[ \t]*([^\r\n\0]*?)[ \t]*")
OWN_HEADERS = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")
# The metadata services of clouds that do not put theirs at a link-local address.
METADATA = ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")
# IPv6 addresses that end in the IPv4 address that they stand for.
CARRIERS = ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")


class Refused(Exception):
    """The proxy's own answer to a request."""

    def __init__(self, status: str, why: str) -> None:
        body = f"csa's sandbox: {why}\n".encode()
        self.response = b"HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (status.encode(), len(body))
        self.response += body


def is_named(host: str, domains: list[str]) -> bool:
    """`*.NAME` stands for the subdomains of NAME, and never for an address."""
    if host in domains:
        return True
    if _address(host) is not None:
        return False
    return any(domain.startswith("*.") and host.endswith(domain[1:]) for domain in domains)


def is_local(text: str) -> bool:
    """Whether an address leads to this machine's own services, or to its cloud's."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if address.is_loopback or address.is_link_local or address.is_multicast or str(address) in METADATA:
        return True
    if isinstance(address, ipaddress.IPv4Address):
        return address.packed[0] == 0
    if any(address in ipaddress.IPv6Network(carrier) for carrier in CARRIERS):
        return is_local(str(ipaddress.IPv4Address(address.packed[-4:])))
    return address.sixtofour is not None and is_local(str(address.sixtofour))


def users_proxy(environment: Mapping[str, str], scheme: str, host: str) -> SplitResult | None:
    """The proxy through which the user's own programs would reach a host."""

    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy") or environment.get(f"{name}_proxy".upper(), "")

    url = setting(scheme) or setting("all")
    if not url or any(_is_exempt(host, entry) for entry in setting("no").lower().replace(",", " ").split()):
        return None
    if "://" not in url:
        url = f"http://{url}"
    return urlsplit(url)


def _is_exempt(host: str, entry: str) -> bool:
    if (address := _address(host)) is not None:
        with suppress(ValueError):
            return address in ipaddress.ip_network(entry, strict=False)
    name = entry.partition(":")[0].lstrip("*.")
    return entry == "*" or f".{host}".endswith(f".{name}")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Request:
    """The head of a request, read from `stream`."""

    def __init__(self, stream: BufferedReader) -> None:
        first, *lines = _read_head(stream)
        start = REQUEST_LINE.fullmatch(first)
        headers = [HEADER.fullmatch(line) for line in lines]
        if start is None or not all(headers):
            raise Refused("400 Bad Request", "this is not an HTTP request.")
        self.method, target, self.version = (part.decode() for part in start.groups())
        self.headers = [(header[1], header[2]) for header in headers if header]
        self.is_tunnel = self.method == "CONNECT"
        try:
            url = urlsplit(f"https://{target}" if self.is_tunnel else target)
            self.port = url.port or 80
        except ValueError:
            raise Refused("400 Bad Request", "the address is malformed.") from None
        self.scheme = url.scheme
        self.host = (url.hostname or "").removesuffix(".")
        if not HOST.fullmatch(self.host) or not (self.is_tunnel or url.scheme == "http"):
            raise Refused("400 Bad Request", "ask for an http:// address, or use CONNECT.")
        self.path = "/" + re.sub("^[^/]*//[^/?#]*/?", "", target)
        self.authority = f"[{self.host}]" if ":" in self.host else self.host
        if self.is_tunnel or self.port != 80:
            self.authority += f":{self.port}"
        self.is_chunked, self.length = self._framing()

    def _framing(self) -> tuple[bool, int]:
        """Whatever is ambiguous is refused, since the next server might find a second request in the body."""
        found = [value for name, value in self.headers if name.lower() in (b"content-length", b"transfer-encoding")]
        names = {name.lower() for name, _ in self.headers}
        if not found:
            return False, 0
        if b"transfer-encoding" in names and [value.lower() for value in found] == [b"chunked"]:
            return True, 0
        if b"content-length" in names and len(found) == 1 and re.fullmatch(rb"\d{1,18}", found[0]):
            return False, int(found[0])
        raise Refused("400 Bad Request", "the length of the body is unclear.")

    def head_for(self, chained: SplitResult | None) -> bytes:
        """The head to send on, to the host itself or to the user's proxy."""
        target = self.path
        if self.is_tunnel:
            target = self.authority
        elif chained is not None:
            target = f"http://{self.authority}{self.path}"
        lines = [f"{self.method} {target} {self.version}".encode(), f"Host: {self.authority}".encode()]
        if chained is not None and chained.username is not None:
            login = unquote_to_bytes(f"{chained.username}:{chained.password or ''}")
            lines.append(b"Proxy-Authorization: Basic " + binascii.b2a_base64(login, newline=False))
        if not self.is_tunnel:
            lines += [b"%s: %s" % (name, value) for name, value in self.headers if name.lower() not in OWN_HEADERS]
            lines.append(b"Connection: close")
        return b"\r\n".join([*lines, b"", b""])


def _read_head(stream: BufferedReader) -> list[bytes]:
    lines: list[bytes] = []
    room = MAX_HEAD_BYTES
    while True:
        line = stream.readline(room + 1)
        room -= len(line)
        if room < 0:
            raise Refused("431 Request Header Fields Too Large", f"a head may have {MAX_HEAD_BYTES} bytes.")
        if not line:
            raise ConnectionResetError
        if lines and not line.strip():
            return lines
        lines.append(line.rstrip(b"\r\n"))


class Proxy:
    """`report` is told the host and the outcome of each request, and nothing else of it."""

    def __init__(self, domains: list[str], environment: Mapping[str, str], report: Callable[[str, str], None]) -> None:
        self._domains = domains
        self._environment = environment
        self._report = report

    def serve(self, client: socket.socket) -> None:
        with client.makefile("rb") as stream:
            try:
                client.settimeout(PATIENCE_SECONDS)
                request = Request(stream)
                server, chained = self._connect(request)
            except Refused as refusal:
                _answer_and_leave(client, refusal.response)
                return
            with server:
                if request.is_tunnel and chained is None:
                    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                else:
                    server.sendall(request.head_for(chained))
                if request.is_tunnel and chained is not None and not _has_tunnel(client, server):
                    return
                upload = partial(_copy_body, request, stream, server)
                if request.is_tunnel:
                    upload = partial(copy, stream.read1, server)
                join(client, server, upload)

    def _connect(self, request: Request) -> tuple[socket.socket, SplitResult | None]:
        host = request.host
        if not is_named(host, self._domains):
            self._report(host, NOT_NAMED)
            raise Refused("403 Not named by --allow-domain", f"{host} is not among the allowed domains.")
        # Behind a proxy, a name need not resolve here.
        addresses = []
        with suppress(OSError, UnicodeError):
            addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
        if any(map(is_local, addresses)):
            self._report(host, LOCAL)
            raise Refused("403 Leads to a local address", f"{host} leads to a loopback or link-local address.")
        try:
            chained = users_proxy(self._environment, request.scheme, host)
            if chained is None:
                # The addresses that were checked, since the name could lead elsewhere the next time.
                server = _dial([(address, request.port) for address in addresses])
            elif chained.scheme == "http" and chained.hostname:
                server = _dial([(chained.hostname, chained.port or 80)])
            else:
                raise OSError("csa can chain only to an http:// proxy")
        except (OSError, ValueError) as error:
            self._report(host, UNREACHABLE)
            # The message of a ValueError may quote the proxy's password.
            cause = error if isinstance(error, OSError) else "the address of your own proxy is malformed"
            raise Refused("502 Bad Gateway", f"{host} cannot be reached: {cause}.") from None
        self._report(host, ALLOWED)
        return server, chained


def _dial(targets: list[tuple[str, int]]) -> socket.socket:
    failure = OSError("its name does not resolve")
    for target in targets:
        try:
            return socket.create_connection(target, PATIENCE_SECONDS)
        except OSError as error:
            failure = error
    raise failure


def _has_tunnel(client: socket.socket, server: socket.socket) -> bool:
    """Passes on the answer of the user's proxy. After a refusal, that would take what follows for a new request."""
    head = b""
    while not head.endswith((b"\r\n\r\n", b"\n\n")) and len(head) < MAX_HEAD_BYTES and (byte := server.recv(1)):
        head += byte
    if re.match(rb"HTTP/1\.[01] 2", head):
        client.sendall(head)
        return True
    status = head[9:12].decode("ascii", "replace")
    _answer_and_leave(client, Refused("502 Bad Gateway", f"your own proxy answered {status}.").response)
    return False


def _answer_and_leave(client: socket.socket, response: bytes) -> None:
    client.sendall(response)
    client.shutdown(socket.SHUT_WR)
    # Closing with input unread would reset the connection, and the answer could be lost.
    for _ in range(64):
        if not client.recv(CHUNK_BYTES):
            return


def _copy_body(request: Request, stream: BufferedReader, server: socket.socket) -> None:
    _copy_exactly(stream, server, request.length)
    while request.is_chunked:
        found = re.fullmatch(rb"([0-9a-fA-F]{1,15})(;.*)?\r\n", stream.readline(1024))
        if found is None:
            raise ConnectionAbortedError
        size = int(found[1], 16)
        server.sendall(b"%x\r\n" % size)
        _copy_exactly(stream, server, size)
        while stream.readline(1024).strip():
            pass  # Trailers, which are left out.
        server.sendall(b"\r\n")
        if size == 0:
            break
    if stream.read(1):
        raise ConnectionAbortedError


def _copy_exactly(stream: BufferedReader, server: socket.socket, length: int) -> None:
    while length:
        chunk = stream.read1(min(length, CHUNK_BYTES))
        if not chunk:
            raise ConnectionAbortedError
        server.sendall(chunk)
        length -= len(chunk)


def copy(read: Callable[[int], bytes], target: socket.socket) -> None:
    while chunk := read(CHUNK_BYTES):
        target.sendall(chunk)
    target.shutdown(socket.SHUT_WR)


def join(client: socket.socket, server: socket.socket, upload: Callable[[], None]) -> None:
    """Runs `upload`, and meanwhile copies the other way. A failure of either ends both."""

    def run(direction: Callable[[], None]) -> None:
        try:
            direction()
        except OSError:
            for end in (client, server):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    for end in (client, server):
        end.settimeout(None)
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    uploading = threading.Thread(target=run, args=(upload,), daemon=True)
    uploading.start()
    run(partial(copy, server.recv, client))
    uploading.join()
