"""Plugins that are fetched, over HTTPS and from a registry."""

import base64
import hashlib
import http.server
import json
import signal
import ssl
import subprocess
import threading

import pytest
import trustme
from servers import PASSWORD, PROGRAMS, OciRegistry
from support import TARGET, free_port, wait_until

# Two formatters, which stand for two versions of one plugin.
CSV, JSON = (TARGET / f"plugins/wasm32-wasip2/plugin/plugin_{name}_format.wasm" for name in ["csv", "json"])
AS_CSV, AS_JSON = "k\na\n", '{"k":"a"}\n'


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Site:
    """Each page is some bytes, or a function that gives a request's status, headers and body."""

    def __init__(self, folder, pages):
        self.pages, self.requests = pages, []
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                site.requests.append(self.path)
                page = site.pages.get(self.path.partition("?")[0], lambda _: (404, {}, b""))
                status, headers, body = page(self) if callable(page) else (200, {}, page)
                self.send_response(status)
                for name, value in ({"content-length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(folder / "authority.pem")
        folder.env["SSL_CERT_FILE"] = str(folder / "authority.pem")
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture(autouse=True)
def own_cache(folder):
    folder.env["XDG_CACHE_HOME"] = str(folder / "cache")
    folder.write("in.csv", AS_CSV)


def run(folder, address, **env):
    return folder.host(f"run --input in.csv --plugin {address}", **env)


def oras(folder, *arguments):
    command = [PROGRAMS / "oras", *arguments, "--plain-http"]
    return subprocess.run(command, cwd=folder.path, env=folder.env, check=True, capture_output=True).stdout


def test_a_plugin_over_https_is_fetched_once_if_its_digest_is_given(folder):
    site, digest = Site(folder, {"/shape.wasm": CSV.read_bytes()}), digest_of(CSV.read_bytes())
    address = f"https://{site.address}/shape.wasm"
    run(folder, address, SSL_CERT_FILE=None).exits(2).says("is not trusted")
    assert run(folder, address).ok().says(f"{address}@{digest}").stdout == AS_CSV
    site.pages["/shape.wasm"] = JSON.read_bytes()
    assert run(folder, f"{address}@{digest}").ok().stdout == AS_CSV
    assert len(site.requests) == 1
    assert run(folder, address).ok().stdout == AS_JSON
    site.close()
    assert run(folder, address).ok().says("as it was last fetched").stdout == AS_JSON


def test_a_wrong_digest_is_refused_before_anything_is_compiled_or_kept(folder):
    site = Site(folder, {"/shape.wasm": JSON.read_bytes()})
    refused = run(folder, f"https://{site.address}/shape.wasm@{digest_of(CSV.read_bytes())}").exits(2)
    refused.says(f"its digest is {digest_of(JSON.read_bytes())}")
    assert folder.bytes_under("cache") == b""


def test_a_damaged_copy_in_the_cache_is_fetched_again(folder):
    site, digest = Site(folder, {"/shape.wasm": CSV.read_bytes()}), digest_of(CSV.read_bytes())
    address = f"https://{site.address}/shape.wasm@{digest}"
    run(folder, address).ok()
    (folder / f"cache/millrace/{digest.replace(':', '-')}").write_bytes(JSON.read_bytes())
    assert (run(folder, address).ok().stdout, len(site.requests)) == (AS_CSV, 2)


def test_what_a_server_does_amiss_is_named(folder):
    pages = {
        "/large": lambda _: (200, {"content-length": 1 << 40}, b""),
        "/plain": lambda _: (302, {"location": f"http://127.0.0.1:{free_port()}/a.wasm"}, b""),
        "/loop": lambda _: (302, {"location": "/loop"}, b""),
        "/page": b"<html></html>",
    }
    site = Site(folder, pages)
    causes = {"large": "over the limit", "plain": "to plain HTTP", "loop": "too often", "page": "WebAssembly"}
    for page, cause in (causes | {"missing": "404"}).items():
        run(folder, f"https://{site.address}/{page}").exits(2).says(cause)
    run(folder, f"https://127.0.0.1:{free_port()}/a.wasm").exits(2).says("cannot reach")


def test_another_tool_reads_what_is_pushed(folder):
    with OciRegistry() as registry:
        name = f"{registry.address}/team/shape:1"
        pinned = folder.host(f"push {CSV} oci://{name}").ok().stdout.strip()
        manifest = oras(folder, "manifest", "fetch", name)
        assert pinned == f"oci://{name}@{digest_of(manifest)}"
        [layer], config = json.loads(manifest)["layers"], json.loads(oras(folder, "manifest", "fetch-config", name))
        assert json.loads(manifest)["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
        assert (layer["mediaType"], layer["digest"]) == ("application/wasm", digest_of(CSV.read_bytes()))
        assert (config["architecture"], config["os"], config["layerDigests"]) == ("wasm", "wasip2", [layer["digest"]])
        assert config["component"]["exports"] == ["millrace:plugin/formatter@0.2.0"]
        assert run(folder, f"oci://{name}").ok().says(pinned).stdout == AS_CSV
        run(folder, f"oci://{name}0").exits(2).says("has no `10` of team/shape")
    assert run(folder, pinned).ok().stdout == AS_CSV


def test_what_another_tool_has_pushed_is_run_if_it_is_a_component(folder):
    folder.write("shape.wasm", JSON.read_bytes())
    folder.write("config.json", '{"architecture": "wasm", "os": "wasip2"}')
    with OciRegistry() as registry:
        config = "--config=config.json:application/vnd.wasm.config.v0+json"
        oras(folder, "push", f"{registry.address}/shape:1", "shape.wasm:application/wasm", config)
        assert run(folder, f"oci://{registry.address}/shape:1").ok().stdout == AS_JSON
        oras(folder, "push", f"{registry.address}/shape:2", "in.csv")
        run(folder, f"oci://{registry.address}/shape:2").exits(2).says("0 layers of the type application/wasm")


def test_a_job_that_resumes_keeps_its_plugin_though_the_tag_has_moved(folder):
    with OciRegistry() as registry:
        address = f"oci://{registry.address}/shape:latest"
        folder.host(f"push {CSV} {address}").ok()
        command = f"run --input in.csv --follow --plugin {address} --output out.txt --checkpoint saved"
        job = folder.host(f"{command} --checkpoint-every 50ms")
        wait_until("a row", lambda: (folder / "out.txt").exists() and (folder / "out.txt").read_text() == AS_CSV)
        job.signal(signal.SIGTERM).ok()
        folder.host(f"push {JSON} {address}").ok()
        folder.append("in.csv", "b\n")
        job = folder.host(command, XDG_CACHE_HOME=str(folder / "another")).wait_for("as when the job began")
        wait_until("the next row", lambda: (folder / "out.txt").read_text() == AS_CSV + "b\n")
        job.signal(signal.SIGTERM).ok()


def log_in(folder, registry, password):
    login = base64.b64encode(f"team:{password}".encode()).decode()
    folder.write(".docker/config.json", json.dumps({"auths": {registry: {"auth": login}}}))
    return login


def test_a_registry_gets_the_password_that_docker_has_saved(folder):
    with OciRegistry(asks_for_password=True) as registry:
        address = f"oci://{registry.address}/shape:1"
        folder.host(f"push {CSV} {address}").exits(1).says("401", "docker login")
        log_in(folder, registry.address, PASSWORD)
        folder.host(f"push {CSV} {address}").ok()
        assert run(folder, address).ok().stdout == AS_CSV
        log_in(folder, registry.address, "another")
        run(folder, address).exits(2).says("401")


def test_a_token_is_fetched_and_a_component_is_checked_against_its_manifest(folder):
    def guarded(content):
        challenge = {"www-authenticate": f'Bearer realm="https://{site.address}/token",scope="repository:a:pull"'}
        return lambda get: (200, {}, content) if get.headers["authorization"] == "Bearer t" else (401, challenge, b"")

    site, digest = Site(folder, {}), digest_of(CSV.read_bytes())
    login, layer = (
        log_in(folder, site.address, PASSWORD),
        {"mediaType": "application/wasm", "digest": digest, "size": 1},
    )
    site.pages |= {
        "/token": lambda get: (200 if get.headers["authorization"] == f"Basic {login}" else 403, {}, b'{"token": "t"}'),
        "/v2/a/manifests/1": guarded(json.dumps({"schemaVersion": 2, "config": layer, "layers": [layer]}).encode()),
        f"/v2/a/blobs/{digest}": guarded(JSON.read_bytes()),
    }
    run(folder, f"oci://{site.address}/a:1").exits(2).says("another component than its manifest names")
    site.pages[f"/v2/a/blobs/{digest}"] = guarded(CSV.read_bytes())
    assert run(folder, f"oci://{site.address}/a:1").ok().stdout == AS_CSV
    assert "/token?scope=repository%3Aa%3Apull" in site.requests


def test_a_token_in_an_address_is_neither_shown_nor_saved(folder):
    site = Site(folder, {"/shape.wasm": CSV.read_bytes(), "/page": b"<html>"})
    job = run(folder, f"https://{site.address}/shape.wasm?token=hunter2 --checkpoint saved --output out.txt").ok()
    failed = [run(folder, f"https://{site.address}/{page}?token=hunter2").exits(2) for page in ["page", "absent"]]
    assert all("hunter2" not in process.stderr for process in [job, *failed])
    assert site.requests[0] == "/shape.wasm?token=hunter2" and b"hunter2" not in folder.bytes_under("saved")
