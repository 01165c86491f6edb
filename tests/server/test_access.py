"""Who may ask, for which hosts, over what, and under which CA."""

import shutil

import pytest

from support import KIB, Authority, Client, noise, pin_file
from support.certificates import issue

TOKEN = "Sixteen-or-more.Characters"
CLOSED = {"serve.loopback": "off", "serve.token": ["another-clients-token", TOKEN]}
FILE = "/files.test/dist/lib-1.0.tar.gz"


def with_token(sandbox, server, access_method, token=TOKEN):
    if access_method == "gateway":
        return Client(sandbox).use_gateway(f"{server.url}/-/token/{token}")
    client = Client(sandbox).use_proxy(server.url.replace("//", f"//default:{token}@"), server.ca)
    return client.use_plain_http() if access_method == "proxy" else client


def test_a_token_admits_git_curl_and_wget_by_every_access_method(
        sandbox, depmirror, lib, archive, access_method):
    server = depmirror.serve(settings=CLOSED)
    client = with_token(sandbox, server, access_method)
    url = lib.url if access_method == "gateway" else client.address(lib.url)
    assert client.clone(url).verified_head() == lib.id()
    assert client.download(client.address(archive.url)) == archive.content
    assert client.wget(client.address(archive.url)) == archive.content
    assert TOKEN not in server.log and not depmirror.holds(TOKEN.encode())


@pytest.mark.parametrize("token", [None, TOKEN.lower(), TOKEN[:-1], f"{TOKEN}x"])
def test_without_the_right_token_nothing_is_served_though_it_was_just_now(
        sandbox, depmirror, archive, access_method, token):
    server = depmirror.serve(settings=CLOSED | {"refresh.after": "1h"})
    member = with_token(sandbox, server, access_method)
    for _ in range(3):
        member.download(member.address(archive.url))
    stranger = (with_token(sandbox, server, access_method, token) if token
                else server.client(access_method))
    reply = stranger.curl(stranger.address(archive.url))
    assert not reply.ok and archive.content[:100] not in reply.body
    assert "403" in f"{reply.status} {reply.reason}" or "407" in f"{reply.status} {reply.reason}"
    assert not token or token not in server.log


def test_pages_need_the_token_and_only_health_does_not(depmirror):
    server = depmirror.serve(settings=CLOSED)
    for page in ("/", "/-/", "/-/metrics", "/-/ca.pem", "/-/setup.sh"):
        refusal = server.wire().request("GET", page).reply()
        assert refusal.status == 403 and "/-/token/" in refusal.text
        reply = server.wire().request("GET", f"/-/token/{TOKEN}{page}").reply()
        assert reply.ok and "another-clients-token" not in reply.text
    assert server.wire().request("GET", "/-/health").reply().ok


@pytest.mark.parametrize("way", ["setup.sh", "env", "setup git"])
def test_the_set_up_commands_pass_a_token_and_a_lock_on(
        depmirror, new_user, origin, lib, archive, way):
    depmirror.sync(archive.url)
    lock = depmirror.write_lock(pin_file(archive.url, archive.content))
    origin.add_file(archive.url, b"live")
    server = depmirror.serve(settings=CLOSED | {"lock.named": f"old {lock}"})
    options = f"--data {depmirror.data} --proxy {server.url.replace('//', f'//old:{TOKEN}@')}"
    new_user.source({
        "setup.sh": f'eval "$(curl -fsS {server.url}/-/token/{TOKEN}/-/lock/old/-/setup.sh)"',
        "env": f'eval "$({depmirror.binary} env {options})"',
        "setup git": f"{depmirror.binary} setup git {options}"}[way])
    assert new_user.clone("git@origin.test:acme/lib").head == lib.id()
    assert new_user.clone(lib.url).head == lib.id()
    assert way == "setup git" or new_user.download(archive.url) == archive.content


@pytest.mark.parametrize("setting", ["serve.token=short-secret", "serve.token=a secret of 5 words"])
def test_a_token_that_is_weak_or_unfit_for_a_url_is_refused_unseen(depmirror, setting):
    result = depmirror.run("serve", "--set", setting, status=2)
    assert "openssl rand" in result.stderr and "secret" not in result.stderr


@pytest.mark.parametrize("settings", [
    {"upstream.deny": "*.evil.test"}, {"upstream.only": "files.test, origin.test"}])
def test_a_barred_host_is_refused_by_every_way_to_it(depmirror, origin, parent, archive, settings):
    barred = origin.add_file("https://cdn.evil.test/file", b"barred")
    depmirror.sync(barred)
    origin.redirect("https://files.test/moved", barred)
    parent.hosts.clear()
    server = depmirror.serve(settings=settings | {"serve.tunnel": "tunnel.evil.test"})
    for method, target in [
            ("GET", "/cdn.evil.test/file"), ("GET", "/CDN.Evil.test./file"),
            ("GET", "http://cdn.evil.test:8080/file"), ("PUT", "http://cdn.evil.test/file"),
            ("GET", "/cdn.evil.test/lib/info/refs?service=git-upload-pack"),
            ("GET", "/files.test/moved"), ("CONNECT", "cdn.evil.test:443"),
            ("CONNECT", "tunnel.evil.test:443")]:
        reply = server.wire().request(method, target).reply()
        assert reply.status == 403 and next(iter(settings)) in reply.text, target
    assert server.client().download(archive.url) == archive.content
    assert set(parent.hosts) == {"files.test"}


def test_a_denied_network_is_refused_after_the_name_is_resolved(depmirror, origin):
    depmirror.parent_url = "none"
    server = depmirror.serve(
        settings={"upstream.allow": "localhost", "upstream.deny": "127.0.0.0/8"})
    reply = server.client().curl(f"http://{origin.address.replace('127.0.0.1', 'localhost')}/")
    assert reply.status == 403 and "upstream.deny" in reply.text


@pytest.mark.parametrize("ports, opened", [("", {443}), ("22, 8443", {22, 8443})])
def test_tunnels_lead_only_to_the_listed_ports(depmirror, ports, opened):
    server = depmirror.serve(settings={"serve.tunnel": "files.test", "serve.tunnel_ports": ports})
    for port in (22, 443, 8443):
        reply = server.wire().request("CONNECT", f"files.test:{port}").head()
        assert reply.status == (200 if port in opened else 403)


CONTAINER = """
    PATH=$PATH:/usr/sbin:/sbin
    ip link set lo up
    mkfifo said ready go
    "$@" > said &
    server=$!
    read -r line < said
    ip link add "$BRIDGE" type veth peer name inside
    ip address add 192.0.2.1/24 dev "$BRIDGE"
    ip link set "$BRIDGE" up
    unshare --net sh -ec 'echo > ready; read line < go; ip address add 192.0.2.2/24 dev inside
        ip link set inside up
        curl --noproxy "*" -s -o /dev/null -w "%{http_code}" $RETRY \\
            http://192.0.2.1:8417/-/ca.pem' &
    read line < ready
    ip link set inside netns $!
    echo > go
    wait $!
    kill $server
    wait $server
"""


@pytest.mark.usefixtures("namespaces")
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
@pytest.mark.parametrize("bridge, status", [
    ("docker0", "200"), ("br-0123456789ab", "200"), ("br-lan", "403")])
def test_one_option_lets_in_containers_and_no_other_network(depmirror, new_user, bridge, status):
    # The bridge appears after the server has started, which takes it up to a second to see.
    retry = "--fail --retry 20 --retry-delay 1 --retry-all-errors" if status == "200" else ""
    result = new_user.run("unshare", "--map-root-user", "--net", "sh", "-ec", CONTAINER, "sh",
                          depmirror.binary, "serve", "--docker", "--offline", "--data",
                          depmirror.data, env={"BRIDGE": bridge, "RETRY": retry})
    assert result.stdout == status


@pytest.fixture
def listener_tls(sandbox):
    """Settings for TLS on the listener, and the CA that signed its certificate."""
    authority = Authority(sandbox.path("listener"))
    authority.context("127.0.0.1")
    stem = authority.certificate.with_name("host-0")
    return {"serve.certificate": f"{stem}.pem", "serve.key": f"{stem}.key"}, authority.certificate


def test_every_access_method_works_over_tls_to_the_listener(
        sandbox, depmirror, new_user, origin, authority, big, listener_tls):
    settings, ca = listener_tls
    content = noise(3000 * KIB)
    server = depmirror.serve(settings=settings | CLOSED | {"serve.tunnel": "bank.test"})
    url = server.url.replace("http:", "https:")
    new_user.env["SSL_CERT_FILE"] = str(ca)
    new_user.env["CURL_CA_BUNDLE"] = str(ca)
    new_user.env["PIP_CERT"] = str(authority.certificate)
    new_user.source(f'eval "$(curl -fsS {url}/-/token/{TOKEN}/-/setup.sh)"')
    assert new_user.env["https_proxy"].startswith("https://")
    for spelling in (big.url, big.url.replace("https:", "http:"), "git@origin.test:acme/big"):
        assert new_user.clone(spelling).verified_head() == big.id()
    for host in ("files.test", "files.test", "bank.test"):
        file = origin.add_file(f"https://{host}/file", content)
        assert new_user.download(file, "--proxy-cacert", ca) == content
    plain = server.wire().request("GET", f"/-/token/{TOKEN}{FILE}").reply()
    assert plain.status == 403 and "https://" in plain.text


@pytest.mark.parametrize("key, path, cause", [
    ("serve.certificate", "missing.pem", "no certificate"), ("serve.key", "ca.key", "not that"),
    ("serve.certificate", None, "is not")])
def test_a_listener_certificate_that_cannot_work_stops_the_start(
        depmirror, listener_tls, key, path, cause):
    settings, ca = listener_tls
    options = depmirror.options(settings | {key: str(ca.with_name(path)) if path else ""})
    assert cause in depmirror.run("serve", "--listen", "127.0.0.1:0", *options, status=2).stderr


def make_intermediate(sandbox, algorithm):
    root = Authority(sandbox.path("root")).certificate
    both, key = root.with_name("both.pem"), root.with_name("team.key")
    issue(both, key, "/CN=Team CA", "basicConstraints=critical,CA:TRUE", issuer=root,
          algorithm=algorithm)
    both.write_text(key.read_text() + both.read_text())
    return root, both


@pytest.mark.parametrize("algorithm", ["rsa:2048", "ed25519"])
def test_a_client_that_trusts_the_root_of_the_users_own_ca_needs_nothing_more(
        sandbox, depmirror, lib, archive, algorithm):
    root, both = make_intermediate(sandbox, algorithm)
    server = depmirror.serve(settings={"ca.certificate": str(both)})
    client = Client(sandbox).use_proxy(server.url, root)
    assert client.clone(lib.url).head == lib.id()
    assert client.download(archive.url) == archive.content
    for page in ("/-/ca.pem", "/-/setup.sh"):
        text = server.wire().request("GET", page).reply().text
        assert "BEGIN CERTIFICATE" in text and "PRIVATE KEY" not in text
    assert not (depmirror.data / "ca/ca.key").exists()


@pytest.mark.parametrize("certificate, key, cause", [
    ("host-0.pem", "host-0.key", "not a CA's"), ("ca.pem", "host-0.key", "not that certificate's"),
    ("ca.pem", "ca.pem", "no key"), ("ca.key", "ca.key", "no certificate")])
def test_a_ca_that_cannot_work_stops_the_start(depmirror, listener_tls, certificate, key, cause):
    directory = listener_tls[1].parent
    options = depmirror.options(
        {"ca.certificate": str(directory / certificate), "ca.key": str(directory / key)})
    assert cause in depmirror.run("serve", "--listen", "127.0.0.1:0", *options, status=2).stderr


def test_a_limited_ca_is_good_for_its_hosts_and_for_no_other(
        sandbox, depmirror, origin, authority, lib, archive):
    limited = {"ca.hosts": "origin.test, *.files.test, files.test"}
    server = depmirror.serve(settings=limited)
    assert server.client().clone(lib.url).head == lib.id()
    assert server.client().wget(archive.url) == archive.content
    server.wire().start_tls("cdn.files.test", server.ca)
    other = origin.add_file("https://bank.test/", b"untouched")
    outsider = Client(sandbox).use_proxy(server.url, authority.certificate)
    assert outsider.download(other) == b"untouched"

    for name in ("DNS:bank.test", "IP:192.0.2.1", "IP:2001:db8::1"):
        forged = sandbox.path("forged")
        issue(forged, sandbox.path("key"), "/O=x", f"subjectAltName={name}", issuer=server.ca,
              algorithm="ed25519")
        assert "subtree violation" in Client(sandbox).fail(
            "openssl", "verify", "-CAfile", server.ca, forged)

    depmirror.restart(settings={"ca.hosts": "files.test origin.test"})
    for hosts in ("", "origin.test"):
        options = depmirror.options({"ca.hosts": hosts})
        assert "ca.hosts" in depmirror.run(
            "serve", "--listen", "127.0.0.1:0", *options, status=2).stderr
