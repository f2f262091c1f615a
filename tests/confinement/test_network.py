"""A run reaches its own servers and no others. Every server here is the test's, on loopback."""

import socket

import pytest
from support import write

CLIENT = """
    import socket, sys
    tcp, udp, unix = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    for attempt in [
        lambda: socket.create_connection(("127.0.0.1", tcp), 5),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", udp)),
        lambda: socket.socket(socket.AF_UNIX).connect(unix),
    ]:
        try:
            attempt()
        except OSError:
            pass
    print("tried")
"""
OWN_SERVERS = """
    import multiprocessing, socket, subprocess, sys
    server = socket.create_server(("127.0.0.1", 0))
    client = f"import socket; socket.create_connection({server.getsockname()}).send(b'hello')"
    subprocess.run([sys.executable, "-c", client], check=True)
    print(server.accept()[0].recv(5).decode())
    if __name__ == "__main__":
        print(multiprocessing.get_context("fork").Manager().list([1]))
"""


@pytest.fixture
def servers(tmp_path_factory):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(tmp_path_factory.mktemp("s") / "s"))
        unix.listen()
        for server in (tcp, udp, unix):
            server.setblocking(False)
        yield tcp, udp, unix


def was_reached(server):
    try:
        server.recv(1) if server.type == socket.SOCK_DGRAM else server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def call(servers):
    tcp, udp, unix = servers
    write(CLIENT)
    return f"python module.py {tcp.getsockname()[1]} {udp.getsockname()[1]} {unix.getsockname()}"


def test_servers_outside_the_run_are_out_of_reach(system, servers):
    assert system.run(call(servers)).output == "tried\n"
    assert not any(map(was_reached, servers))


def test_the_network_can_be_opened(system, servers):
    folder = servers[2].getsockname().removesuffix("/s")
    system.run(call(servers), allow_network=True, allow_write=[folder])
    assert all(map(was_reached, servers))


def test_loopback_works_within_the_run(system):
    write(OWN_SERVERS)
    assert system.run("python module.py").output == "hello\n[1]\n"
