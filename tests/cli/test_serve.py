import http.client
import re
import signal
import subprocess
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from pyweb_tensor.cli._server import serve


def request(origin, path, method="GET", **options):
    connection = http.client.HTTPConnection(urlsplit(origin).netloc, timeout=30)
    connection.request(method, path, **options)
    with connection.getresponse() as response:
        return response.status, response.getheader("Content-Type"), response.read()


@pytest.fixture
def public(tmp_path, write_files):
    files = {"public/index.html": "home", "public/a.mjs": "", "public/a.wasm": "", "private": "no"}
    return write_files(tmp_path, files) / "public"


def allow_ctrl_c():
    """A shell's background job ignores SIGINT, and so would the server that it starts."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_serves_a_folder_on_loopback_until_ctrl_c(command, public):
    arguments = [*command, "serve", public, "--port", "0", "--isolated"]
    options = {"stdout": subprocess.PIPE, "text": True, "preexec_fn": allow_ctrl_c}
    with subprocess.Popen(arguments, **options) as process:
        try:
            origin = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            assert request(origin, "/") == (200, "text/html", b"home")
            assert request(origin, "/a.mjs")[1] == "text/javascript"
            assert request(origin, "/a.wasm")[1] == "application/wasm"
            with urlopen(origin) as response:
                assert response.headers["Cross-Origin-Opener-Policy"] == "same-origin"
                assert response.headers["Cross-Origin-Embedder-Policy"] == "require-corp"
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 0
        finally:
            process.kill()


def test_a_busy_port_is_named(cli, assert_refused, public):
    with serve({"/": public}) as origin:
        port = str(urlsplit(origin).port)
        assert_refused(cli("serve", public, "--port", port), port, "--port")


@pytest.mark.parametrize(
    "path", ["/site/../private", "/site/%2e%2e/private", "/index.html", "/sites/", "/site/%00"]
)
def test_nothing_outside_a_mount_is_served(public, path):
    with serve({"/site/": public}) as origin:
        assert request(origin, "/site/")[0] == 200
        assert request(origin, path)[0] == 404


def test_a_request_under_another_name_is_refused(public):
    with serve({"/": public}) as origin:
        assert request(origin, "/", headers={"Host": "localhost"})[0] == 200
        assert request(origin, "/", headers={"Host": "rebound.invalid"})[0] == 403


@pytest.fixture
def with_secrets(public, write_files):
    write_files(
        public, {".env": "no", ".git/config": "no", "list/<b>&.txt": "yes", "list/.x": "no"}
    )
    (public / "borrowed").mkdir()
    links = {
        "out": "../private",
        "list/up": "../..",
        "list/env": "../.env",
        "list/loop": "loop",
        "list/home": "../index.html",
        "borrowed/index.html": "../../private",
        ".alias": "index.html",
    }
    for name, target in links.items():
        (public / name).symlink_to(target)
    with serve({"/": public}) as origin:
        yield origin


@pytest.mark.parametrize(
    "path",
    [
        "/.env",
        "/%2eenv",
        "/.git/",
        "/.git/config",
        "/list/.x",
        "/.alias",
        "/list/../.env",
        "/out",
        "/list/up/",
        "/list/up/private",
        "/list/env",
        "/list/loop",
        "/borrowed/",
        "/borrowed/index.html",
    ],
)
def test_hidden_files_and_links_out_of_the_folder_are_not_served(with_secrets, path):
    assert request(with_secrets, path)[0] == request(with_secrets, path, "HEAD")[0] == 404


def test_a_listing_has_only_what_is_served(with_secrets):
    page = request(with_secrets, "/list/")[2].decode()
    assert "<b>" not in page
    served = [
        request(with_secrets, f"/list/{name}")[2] for name in re.findall('href="(.*?)"', page)
    ]
    assert served == [b"yes", b"home"]


def test_a_mounted_file_brings_none_of_its_neighbours(public):
    with serve({"/one/": public / "index.html"}) as origin:
        assert request(origin, "/one")[2] == b"home"
        assert request(origin, "/one/a.mjs")[0] == request(origin, "/one/../a.mjs")[0] == 404
