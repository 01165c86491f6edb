"""Our CA, the certificates that it mints, and the certificates that we accept."""

import contextlib
import socket
import ssl
import stat

import pytest

from support import Authority


def test_the_ca_is_made_once_and_its_key_is_private(depmirror, server, client, archive):
    assert stat.S_IMODE((depmirror.data / "ca/ca.key").stat().st_mode) == 0o600
    first = server.ca.read_bytes()
    assert b"PRIVATE KEY" not in first
    assert depmirror.restart().ca.read_bytes() == first


def test_servers_that_start_together_agree_on_one_ca(depmirror, archive):
    processes = [depmirror.start("serve", "--listen", "127.0.0.1:0", *depmirror.options())
                 for _ in range(3)]
    for server in [depmirror.watch(process) for process in processes]:
        assert server.client().download(archive.url) == archive.content


@pytest.mark.parametrize("host, check", [
    ("files.test", "-verify_hostname"),
    (f"{'long-' * 10}name.{'deep.' * 5}test", "-verify_hostname"),
    ("127.0.0.2", "-verify_ip"),
    ("::1", "-verify_ip"),
], ids=["a name", "a name over 64 characters", "IPv4", "IPv6"])
def test_a_strict_verifier_accepts_the_certificate(depmirror, new_user, host, check):
    server = depmirror.serve(settings={"upstream.allow": "127.0.0.2, ::1"})
    leaf = new_user.home / "leaf.pem"
    leaf.write_text(server.wire().start_tls(host, server.ca).certificate())
    result = new_user.run("openssl", "verify", "-x509_strict", "-purpose", "sslserver",
                          "-CAfile", server.ca, check, host, leaf)
    assert result.stdout.endswith("OK\n")
    text = new_user.run("openssl", "x509", "-noout", "-text", "-in", leaf).stdout
    assert "Authority Key Identifier" in text and "Key Usage" in text


def test_a_response_is_framed_and_followed_by_close_notify(server, origin, archive):
    origin.add_file(archive.url, archive.content, framing="close")
    wire = server.wire().start_tls("files.test", server.ca)
    reply = wire.request("GET", "/dist/lib-1.0.tar.gz", {"Connection": "close"}).reply()
    assert {"content-length", "transfer-encoding"} & set(reply.headers)
    assert (reply.body, wire.rest()) == (archive.content, b"")


def test_wget_gets_a_body_that_upstream_ends_by_closing(client, origin, archive):
    origin.add_file(archive.url, archive.content, framing="close")
    assert client.wget(archive.url) == archive.content


@pytest.mark.parametrize("command", [["curl"], ["wget", "--tries=1"], ["git", "ls-remote"]],
                         ids=lambda command: command[0])
def test_the_log_tells_how_to_trust_our_ca(server, authority, lib, command):
    distrustful = server.client().trust(authority.certificate)
    assert "certificate" in distrustful.fail(*command, lib.url)
    server.wait_for_log("does not trust", "/-/ca.pem")


def test_a_client_that_distrusts_our_ca_is_named_once(server, authority):
    distrustful = server.client().trust(authority.certificate)
    for host in ("one", "two", "three"):
        distrustful.fail("curl", f"https://{host}.test/")
    server.stop()
    assert server.log.count("does not trust") == 1 and "(curl)" in server.log


@pytest.mark.parametrize("goodbye", [True, False])
def test_a_spare_connection_of_a_trusting_client_causes_no_warning(server, goodbye):
    with socket.create_connection((server.host, server.port)) as plain:
        plain.sendall(b"CONNECT files.test:443 HTTP/1.1\r\nHost: files.test:443\r\n\r\n")
        assert b" 200 " in plain.recv(1000)
        context = ssl.create_default_context(cafile=server.ca)
        with context.wrap_socket(plain, server_hostname="files.test") as spare:
            if goodbye:
                with contextlib.suppress(OSError):
                    spare.unwrap()
    assert server.wire().request("GET", "/-/health").reply().ok
    server.stop()
    assert "warning" not in server.log


def test_a_host_header_cannot_put_one_hosts_file_under_anothers_name(depmirror, server, origin):
    origin.add_file("https://files.test/tool", b"genuine")
    origin.add_file("https://other.test/tool", b"foreign")
    for tunnel, header in (("files.test", "other.test"), ("other.test", "files.test")):
        server.wire().start_tls(tunnel, server.ca).request("GET", "/tool", {"Host": header}).reply()
    reply = depmirror.restart("--offline").client().curl("https://files.test/tool")
    assert reply.body != b"foreign"


@pytest.mark.parametrize("flaw", ["an unknown CA", "another name"])
def test_a_bad_upstream_certificate_is_refused(
        depmirror, client, origin, sandbox, authority, lib, archive, flaw):
    for host in ("origin.test", "files.test"):
        if flaw == "an unknown CA":
            origin.present_certificate(host, Authority(sandbox.path("rogue")), host)
        else:
            origin.present_certificate(host, authority, "elsewhere.test")
    reply = client.curl(archive.url)
    assert reply.status == 502 and "certificate" in reply.text
    assert client.curl(archive.url, "--data", "x").status == 502
    assert "certificate" in client.fail_to_clone(lib.url)
    assert origin.requests() == []


def test_the_users_git_settings_cannot_turn_upstream_verification_off(
        depmirror, origin, sandbox, lib):
    origin.add_repository(lib.url, lib.path, dumb=True)
    origin.present_certificate("origin.test", Authority(sandbox.path("rogue")), "origin.test")
    result = depmirror.sync(lib.url, status=1, env=depmirror.env | {"GIT_SSL_NO_VERIFY": "1"})
    assert "certificate" in result.stderr
