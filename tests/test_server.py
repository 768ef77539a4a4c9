"""The server answers its own pages, and nobody else's."""

import socket
from http.client import HTTPConnection

import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import webpte
from webpte.server import Server
from webpte.server.guard import TOKEN_HEADER


@pytest.fixture(scope="module")
def server():
    with Server(max_body=100) as server:
        server.app.post("/effect")(lambda: "done")
        yield server


def fetch(server, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=10)
    connection.request(method, path, body, headers)
    with connection.getresponse() as response:
        result = response.status, response.read()
    connection.close()
    return result


def listening_at(port):
    listeners = [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    return [each.laddr.ip for each in listeners if each.laddr.port == port]


def test_it_listens_on_loopback_until_it_is_closed():
    with Server() as server:
        assert listening_at(server.port) == ["127.0.0.1"]
    assert listening_at(server.port) == []


def test_a_taken_port_is_an_error(server):
    with pytest.raises(webpte.Error, match=f"Cannot listen on 127.0.0.1 port {server.port}"):
        Server(port=server.port)


def test_it_serves_only_what_is_registered(server, tmp_path):
    (tmp_path / "modèle 1.pte").write_bytes(b"model")
    (tmp_path / "neighbour").write_bytes(b"private")
    path = server.register(tmp_path / "modèle 1.pte", "modèle 1.pte")
    folder = path.rpartition("/")[0]
    assert fetch(server, path) == fetch(server, f"{folder}/neighbour") == (200, b"model")
    for other in ["/files/guess/model.pte", f"{folder}/../neighbour", "/../build.mjs", "/%2e%2e/build.mjs", "/docs"]:
        assert fetch(server, other)[0] == 404
    server.unregister(path)
    assert fetch(server, path)[0] == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert fetch(server, "/webpte.js", **headers)[0] == status


def test_effects_need_the_token_of_this_start(server):
    with Server() as other:
        assert fetch(server, "/effect", "POST", **{TOKEN_HEADER: other.token})[0] == 403
    assert fetch(server, "/effect", "POST")[0] == 403
    assert fetch(server, "/effect", "POST", **{TOKEN_HEADER: server.token}) == (200, b'"done"')


def test_bodies_are_capped(server):
    token = {TOKEN_HEADER: server.token}
    assert fetch(server, "/effect", "POST", bytes(100), **token)[0] == 200
    assert fetch(server, "/effect", "POST", bytes(101), **token)[0] == 413
    assert fetch(server, "/effect", "POST", b"0\r\n\r\n", **token, **{"Transfer-Encoding": "chunked"})[0] == 411


def test_a_channel_needs_the_token_and_takes_one_page(server):
    channel = server.channel(lambda _: None)

    def open_socket(address, **options):
        link = socket.create_connection(("127.0.0.1", server.port))
        return connect(f"ws://127.0.0.1:{server.port}/{address}", sock=link, **options)

    def refused(address, **options):
        with pytest.raises(InvalidStatus, match="403"), open_socket(address, **options):
            pass

    refused(channel.address.partition("?")[0])
    refused(channel.address, origin="http://other.example")
    with open_socket(channel.address) as page:
        server.call(channel.send([b"hel", b"lo"]))
        assert page.recv(timeout=10) == b"hello"
        refused(channel.address)
