import io
import select
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote, urlsplit

import av
import numpy as np
import pytest
import urllib3
from support.commands import command, run, run_json, wait_for
from support.models import save_thumbnail_model
from support.servers import serving
from support.stores import save_store
from support.videos import numbered_video, numbers_in

import hico_eval
from hico_eval import client
from hico_eval.errors import StoreError, VideoError


def ask(url, method="GET", **options):
    return urllib3.request(method, url, retries=False, timeout=60, **options)


def test_a_url_opens_as_the_same_mapping_with_the_same_search(url, library, monkeypatch):
    monkeypatch.setattr(client, "_PAGE", 5)
    remote, local = hico_eval.open_store(url), hico_eval.open_store(library[1])
    assert (list(remote), len(remote), remote.recipe) == (list(local), 12, local.recipe)
    assert "private.mp4" not in remote
    for video_id, clips in local.items():
        np.testing.assert_equal(vars(remote[video_id]), vars(clips))
        assert remote.search(video=video_id, exclude_self=True) == local.search(video=video_id, exclude_self=True)
        assert ask(f"{url}/v1/thumbnail/{quote(video_id)}").data.startswith(b"\xff\xd8")
    hits = run_json("hico-store", "search", url, "--file", library[0] / "blue/blue1.mp4", "-k", 1)["hits"]
    assert hits[0]["video"] == "blue/blue1.mp4"


def test_a_range_gives_the_clips_that_overlap_it(url, library):
    answer = ask(f"{url}/v1/features/count.avi?start=1.1&end=1.5").json()
    assert [start for start, _ in answer["times"]] == pytest.approx([0.8, 1.0, 1.2, 1.4])
    np.testing.assert_array_equal(answer["features"], hico_eval.open_store(library[1])["count.avi"].features[4:8])


def test_embedding_equals_extraction_and_bad_uploads_get_their_reason(url, library, tmp_path):
    remote = hico_eval.open_store(url)
    np.testing.assert_equal(vars(remote.embed(library[0] / "count.avi")), vars(remote["count.avi"]))
    found = ask(f"{url}/v1/search/upload?k=1", "POST", body=(library[0] / "blue/blue2.mp4").read_bytes()).json()
    assert found["hits"][0]["video"] == "blue/blue2.mp4"
    (tmp_path / "page.mp4").write_text("<html>")
    numbered_video(tmp_path / "long.mp4", 400)
    for name, reason in (("page.mp4", "422: The video can't be used: it is a web page"), ("long.mp4", "limit of 15 s")):
        with pytest.raises(VideoError, match=reason):
            remote.embed(tmp_path / name)


def test_an_excerpt_of_an_avi_starts_at_the_asked_frame(url):
    with av.open(io.BytesIO(ask(f"{url}/v1/excerpt/count.avi?start=7&seconds=0.2").data)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert numbers_in(frames).tolist() == [175, 176, 177, 178, 179]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"vector": [1, 2]}', 422, "must have 768 numbers"),
        (f'{{"vector": {[0] * 768}}}', 422, "all zeros"),
        (f'{{"vector": [NaN{", 1" * 767}]}}', 422, "NaN"),
        ('{"video": "nope\\ud800"}', (404, 422), "video"),
        ('{"video": "nope"}', 404, "no video nope"),
        ('{"video": "count.avi", "k": 5000}', 422, "k: Input should be less than or equal to 1000"),
        ('{"video": "count.avi", "start": 99}', 422, "lasts 12.00 s"),
        ('{"video": "count.avi", "start": 5, "end": 1}', 422, "before its start"),
        ("{}", 422, "either a vector"),
        ("[" * 100_000, (400, 422), ""),
    ],
    ids=range(10),
)
def test_a_bad_search_gets_its_cause(url, body, status, cause):
    answer = ask(f"{url}/v1/search", "POST", body=body, headers={"Content-Type": "application/json"})
    assert answer.status in np.atleast_1d(status) and cause in answer.json()["detail"]


def opened_upload(url, head, route="embed"):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), 20)
    connection.sendall(f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
    return connection


def test_stalled_uploads_fill_their_slots_but_never_block_searches(url):
    with ExitStack() as stack:
        uploads = [stack.enter_context(opened_upload(url, "Content-Length: 5000")) for _ in range(3)]
        (refused,) = select.select(uploads, [], [], 20)[0]
        assert b" 429 " in refused.recv(99)
        assert ask(f"{url}/v1/search", "POST", json={"video": "count.avi"}).status == 200
    wait_for(lambda: ask(f"{url}/v1/embed", "POST", body=b"x").status == 422, 10)


@pytest.mark.parametrize("route", ["embed", "search"])
def test_a_body_over_the_limit_is_refused_whether_or_not_it_says_so(url, route):
    with opened_upload(url, "Content-Length: 5000000", route) as declared:
        assert b" 413 " in declared.recv(99)
    with opened_upload(url, "Transfer-Encoding: chunked", route) as chunked:
        chunked.sendall(b"110000\r\n" + b" " * 0x110000 + b"\r\n")
        assert b" 413 " in chunked.recv(99)


def test_only_stored_videos_inside_the_folder_are_served(url, library, tmp_path):
    for path in ("private.mp4", "red%2F..%2Fprivate.mp4", "..%2Ffeatures.h5", quote(str(library[0] / "count.avi"), "")):
        assert [ask(f"{url}/v1/{route}/{path}").status for route in ("thumbnail", "excerpt")] == [404, 404]
    ids = ["../count.avi", str(library[0] / "count.avi"), "red0.mp4"]
    store = save_store(tmp_path / "f.h5", dict.fromkeys(ids, np.ones(2)))
    with serving("--feats", store, "--videos", library[0] / "red") as other:
        assert [ask(f"{other}/v1/thumbnail/{quote(video_id, '')}").status for video_id in ids] == [404, 404, 200]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_pages_can_neither_read_nor_post(url, headers):
    assert ask(f"{url}/v1/videos", headers=headers).status == 403
    assert ask(f"{url}/v1/embed", "POST", body=b"x", headers=headers).status == 403


def test_a_token_guards_every_route_but_the_page(library):
    with serving("--feats", library[1], "--videos", library[0], token="sesame-1234") as url:
        routes = [path.replace("{video_id}", "count.avi") for path in ask(f"{url}/openapi.json").json()["paths"]]
        for route in {*routes, "/metrics"} - {"/healthz"}:
            assert ask(url + route, headers={"Authorization": "Bearer sesame"}).status == 401, route
        assert [ask(url + route).status for route in ("/", "/healthz")] == [200, 200]
        with pytest.raises(StoreError, match="401"):
            hico_eval.open_store(url)
        assert len(hico_eval.open_store(url, token="sesame-1234")) == 12
        cookie = ask(f"{url}/login", "POST", json={"token": "sesame-1234"}).headers["Set-Cookie"]
        assert "sesame" not in cookie and "HttpOnly" in cookie
        metrics = ask(f"{url}/metrics", headers={"Cookie": cookie.partition(";")[0]}).data.decode()
        assert 'hico_requests_total{route="/v1/info",status="200"} 2.0' in metrics


def test_it_refuses_to_start_open_to_the_network_or_with_another_model(library, tmp_path):
    assert "HICO_TOKEN" in run("hico-serve", "--feats", library[1], "--host", "0.0.0.0", status=2).stderr
    other = save_thumbnail_model(tmp_path / "other.onnx", last="Relu")
    assert (
        "the model that made it"
        in run("hico-serve", "--feats", library[1], "--model", other, "--port", 0, status=1).stderr
    )


@pytest.mark.parametrize("name", ["f.h5", "folder"])
def test_what_is_added_or_replaced_is_served_without_a_restart(tmp_path, name):
    with serving("--feats", save_store(tmp_path / name, {"a": [1, 0], "b": [0, 1]})) as url:
        remote = hico_eval.open_store(url)
        save_store(tmp_path / name, {"a": [-1, 0], "c": [1, 1]})
        wait_for(lambda: [hit.video for hit in remote.search([1, 0])] == ["c", "b", "a"], 20)
        assert remote["a"].features.tolist() == [[-1, 0]]


def test_the_client_retries_a_busy_server_and_gives_up_on_a_silent_one():
    statuses = [503, 429, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b'{"width": 7, "recipe": {}}')

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=lambda: [server.handle_request() for _ in range(3)], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        assert hico_eval.open_store(address).width == 7
        with pytest.raises(StoreError, match="timed out"):
            hico_eval.open_store(address, timeout=0.2, retries=1)


@pytest.mark.parametrize("settings", ["", '[parameters]\nvideo_id = "count.avi"'], ids=["any id", "a stored id"])
def test_no_generated_request_gives_a_server_error(url, tmp_path, settings):
    (tmp_path / "schemathesis.toml").write_text(settings)
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"
    arguments = ("run", f"{url}/openapi.json", "--checks", checks, "--seed", 1, "--max-examples", 25, "--no-color")
    done = subprocess.run(
        command("schemathesis", *arguments), capture_output=True, text=True, cwd=tmp_path, timeout=240
    )
    assert done.returncode == 0, done.stdout[-4000:]
