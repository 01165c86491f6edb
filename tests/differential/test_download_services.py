"""What builds fetch from a mirror redirector, Hugging Face and Docker Hub."""

import pytest

from support import noise
from support.differential import services
from support.differential.http_quirks import PASSWORD, USER
from support.differential.scripts import ARCHIVE, download_script

IMAGE = "registry.test/library/app"
LOGIN = f"--src-creds={USER}:{PASSWORD}"

# The requests of huggingface_hub's hf_hub_download(). It follows only relative redirects of its
# HEAD, takes the file's identity from that answer, and then gets the file from the last Location.
HUB_CLIENT = r"""
ask() { curl -sS -H "X-Amzn-Trace-Id: $RANDOM-$RANDOM" "$@"; }
ask_hub() { ask ${token:+-H "Authorization: Bearer $token"} "$@"; }
field() { tr -d '\r' <<<"$head" | sed -n "s/^$1: //Ip"; }
hub_download() {
    url=https://hub.test/$1/resolve/main/$2
    head=$(ask_hub -I $url)
    while [[ $(field location) = /* ]]; do
        url=https://hub.test$(field location)
        head=$(ask_hub -I "$url")
    done
    echo "$2 $(field x-repo-commit) $(field x-linked-etag) $(field x-linked-size)"
    if [[ $(field x-error-code) ]]; then field x-error-code
    elif [[ $(field location) ]]; then ask -f -o $2 "$(field location)"
    else ask_hub -f -o $2 "$url"
    fi
}
"""


@pytest.fixture
def model(origin):
    def model(name):
        files = f"{services.hugging_face(origin)}/{name}/resolve/main"
        origin.add_file(f"{files}/config.json", b"{}", headers={"Content-Type": "text/plain"})
        origin.add_file(f"{files}/model.safetensors", noise(100_000))
        return files
    return model


@pytest.fixture
def hub(origin, registry):
    registry.push("library/app", "1.0")
    return services.DockerHub(origin)


def pull(image, *options):
    return f"skopeo --insecure-policy copy --quiet {' '.join(options)} docker://{image} dir:image\n"


@pytest.mark.parametrize("name", ["curl", "wget", "twice", "head first", "resume", "cmake"])
def test_an_archive_replays_whichever_mirror_is_chosen(compare, origin, name):
    url = origin.add_file(f"{services.mirror_redirector(origin)}/gnu/lib.tar.gz", ARCHIVE)
    assert compare.replays(download_script(name, url)).files


def test_a_checksum_file_replays_whichever_mirror_is_chosen(compare, origin):
    url = origin.add_file(f"{services.mirror_redirector(origin)}/gnu/SHA256SUMS", b"sums\n",
                          headers={"Content-Type": "text/plain"})
    assert compare.replays(f"curl -fsSL {url}; wget -qO- {url}").stdout == "sums\n" * 2


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("name, token", [
    ("acme/model", ""), ("acme/model", PASSWORD), ("private/model", PASSWORD)])
def test_the_hugging_face_client_replays(compare, model, name, token, file):
    model(name)
    outcome = compare.replays(f"token={token}\n{HUB_CLIENT}hub_download {name} {file}")
    assert services.MODEL_COMMIT in outcome.stdout and file in outcome.files


def test_the_hugging_face_client_learns_that_an_optional_file_is_missing(compare, model):
    model("acme/model")
    assert "EntryNotFound" in compare.works(
        f"{HUB_CLIENT}hub_download acme/model added_tokens.json").stdout


def test_wget_takes_a_model_from_hugging_face(compare, model):
    files = model("acme/model")
    assert len(compare.replays(f"wget -q {files}/config.json {files}/model.safetensors").files) == 2


def test_a_pull_from_docker_hub_replays_and_counts_once(compare, hub):
    hub.anonymous_limit = 2  # The direct pull takes one.
    assert "image/manifest.json" in compare.replays(pull(f"{IMAGE}:1.0")).files


def test_a_login_gets_past_docker_hubs_limit(compare, hub):
    hub.anonymous_limit = 0
    assert compare.replays(pull(f"{IMAGE}:1.0", LOGIN)).files


def test_docker_hubs_limit_is_explained_to_an_anonymous_client(compare, hub):
    hub.anonymous_limit = 0
    assert "pull rate limit" in compare.fails(pull(f"{IMAGE}:1.0")).stderr


def test_a_private_image_on_docker_hub_replays(compare, hub, registry):
    registry.push("private/app", "1.0")
    assert compare.replays(pull("registry.test/private/app:1.0", LOGIN)).files


@pytest.mark.needs("curl", "7.84")
def test_a_digest_is_looked_up_with_head_at_docker_hubs_limit(compare, hub):
    hub.anonymous_limit = 0
    assert "sha256:" in compare.works(r"""
        challenge=$(curl -sS -o /dev/null -w '%header{www-authenticate}' https://registry.test/v2/)
        realm=$(cut -d '"' -f 2 <<<"$challenge")
        token=$(curl -fsS "$realm?service=registry.test&scope=repository:library/app:pull" |
            sed -E 's/.*"token": *"([^"]*)".*/\1/')
        curl -fsSI -o /dev/null -w '%header{docker-content-digest}' \
            -H "Authorization: Bearer $token" \
            -H 'Accept: application/vnd.oci.image.manifest.v1+json' \
            https://registry.test/v2/library/app/manifests/1.0
        """).stdout
