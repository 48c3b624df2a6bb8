"""The official client, talking to a mock of Kaggle on the loopback address."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from kagglesdk import kaggle_env

from nextrow import NextrowError
from nextrow.kaggle import client, packaging

KEY = "0123456789abcdef"


class Kaggle(BaseHTTPRequestHandler):
    def do_POST(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.requests.append(
            (name, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        if name == "DownloadDataFile" and server.status == 200:
            self.answer(302, b"", Location=f"{server.address}/files/train.csv.zip")
        elif server.status != 200 or (name == "GetDatasetStatus" and not server.has_dataset):
            status = 404 if server.status == 200 else server.status
            self.answer(status, json.dumps({"code": status, "message": f"no, {KEY}"}).encode())
        else:
            server.has_dataset |= name == "CreateDataset"
            answers = {
                "StartBlobUpload": {"token": "t", "createUrl": f"{server.address}/blob"},
                "GetDatasetStatus": {"status": "READY"},
                "SaveKernel": {"versionNumber": 7},
            }
            self.answer(200, json.dumps(answers.get(name, {"status": "ok"})).encode())

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"{}")

    def do_GET(self):
        self.answer(200, b"zipped rows", kind="application/zip")

    def answer(self, status, body, kind="application/json", **headers):
        self.send_response(status)
        for key, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *words):
        pass


@pytest.fixture
def kaggle(monkeypatch, tmp_path_factory):
    server = HTTPServer(("127.0.0.1", 0), Kaggle)
    server.address, server.requests = f"http://127.0.0.1:{server.server_port}", []
    server.status, server.has_dataset = 200, False
    for name in [
        name for name in os.environ if name.startswith("KAGGLE") or "proxy" in name.lower()
    ]:
        monkeypatch.delenv(name)
    home = str(tmp_path_factory.mktemp("home"))
    settings = {
        "HOME": home,
        "KAGGLE_CONFIG_DIR": home,
        "KAGGLE_USERNAME": "someone",
        "KAGGLE_KEY": KEY,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, server.address)
    monkeypatch.setattr(client, "_POLL_SECONDS", 0)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_download(kaggle):
    assert client.download("contest", "train.csv", "data").read_bytes() == b"zipped rows"
    assert kaggle.requests == [
        ("DownloadDataFile", {"competitionName": "contest", "fileName": "train.csv"})
    ]
    assert [path.name for path in Path("data").glob("[!.]*")] == ["train.csv.zip"]


@pytest.mark.parametrize(
    ("status", "message"),
    [(None, "found no Kaggle credentials"), (401, "rejected the credentials"),
     (403, "accept the rules at .*/contest/rules"), (404, "withdrawn")],
)  # fmt: skip
def test_each_refusal_has_its_own_message(kaggle, monkeypatch, capsys, status, message):
    kaggle.status = status
    if status is None:
        monkeypatch.delenv("KAGGLE_KEY")
    with pytest.raises(NextrowError, match=message) as error:
        client.download("contest", "train.csv", "data")
    assert KEY not in f"{error.value}{capsys.readouterr()}"
    assert list(Path().iterdir()) == []


def test_a_push_creates_a_private_dataset_and_later_a_version(kaggle, finished_run):
    packaging.write_dataset(Path("dataset"), finished_run.bundle, "someone/trial-bundle")
    packaging.write_kernel(
        Path("kernel"), "pass", False, "someone/trial", "someone/trial-bundle", "contest"
    )
    assert client.push(Path(), "someone/trial-bundle") == 7
    sent = dict(kaggle.requests)
    uploaded = {body["name"] for name, body in kaggle.requests if name == "StartBlobUpload"}
    assert uploaded == {path.name for path in Path("dataset").iterdir()} - {"dataset-metadata.json"}
    assert sent["CreateDataset"]["isPrivate"] is True
    assert (sent["SaveKernel"]["enableInternet"], sent["SaveKernel"]["isPrivate"]) == (False, True)
    assert sent["SaveKernel"]["competitionDataSources"] == ["contest"]
    client.push(Path(), "someone/trial-bundle")
    assert [name for name, _ in kaggle.requests].count("CreateDatasetVersion") == 1
