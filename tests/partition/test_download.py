import hashlib
import io
import json
import os
import stat
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.commands import mqgnn, refusal

FILES = {
    "arxiv/RELEASE_v1.txt": "",
    "arxiv/raw/edge.csv": "0,1\n1,2\n",
    "arxiv/raw/num-node-list.csv": "3\n",
    "arxiv/raw/num-edge-list.csv": "2\n",
    "arxiv/mapping/README.md": "padding " * 1000,
}
LINK = zipfile.ZipInfo("arxiv/link")
LINK.external_attr = stat.S_IFLNK << 16


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        if self.path != "/ogb/nodeproppred/arxiv.zip":
            self.send_error(404)
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if mirror.resumes else 0
        mirror.starts.append(start)
        size = len(mirror.content)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", size - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.end_headers()
        self.wfile.write(mirror.content[start : mirror.breaks_at])
        if mirror.freezes:
            mirror.over.wait()

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    content = zipped(FILES)
    resumes = True
    freezes = False
    breaks_at = None

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.starts = []
        self.over = threading.Event()

    def download(self, *words, name="ogbn-arxiv", runner=mqgnn, **options):
        place = ["-o", "arxiv", "--mirror", f"http://127.0.0.1:{self.server_port}/ogb"]
        direct = os.environ | {"no_proxy": "127.0.0.1"}
        return runner("download", name, *place, *words, cwd=self.folder, env=direct, **options)

    def failure(self, *words, **options):
        message = self.download(*words, runner=refusal, status=1, **options)
        assert not (self.folder / "arxiv").exists()
        return message


@pytest.fixture
def mirror(tmp_path):
    with Mirror(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.over.set()
        server.shutdown()


def test_a_download_is_verified_unpacked_and_ready_to_partition(mirror, folder):
    digest = hashlib.sha256(mirror.content).hexdigest()
    assert json.loads(mirror.download("--sha256", digest, "--json").stdout)["sha256"] == digest
    assert os.listdir(folder.path) == ["arxiv"]
    assert folder.cut("arxiv")["edges"] == 4
    assert "arxiv already exists" in mirror.download(runner=refusal)


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on_where_the_server_allows(mirror, tmp_path, resumes):
    mirror.breaks_at = 3000
    assert "run the command again to go on" in mirror.failure()
    mirror.breaks_at, mirror.resumes = None, resumes
    mirror.download()
    assert mirror.starts[-1] == (3000 if resumes else 0)
    for name, content in FILES.items():
        assert (tmp_path / name).read_text() == content


def test_a_silent_server_is_given_up_on(mirror):
    mirror.breaks_at, mirror.freezes = 0, True
    assert "too slow" in mirror.failure("--timeout", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(FILES).replace(b"padding", b"pudding", 1), "CRC error"),
        (zipped(FILES)[:-30], "damaged or cut short"),
        (zipped(FILES).replace(b"RELEASE_v1", b"RELEASE_v9"), "is not release 1 of ogbn-arxiv"),
        (zipped(FILES | {"arxiv/../../escaped": ""}), "leads out of its folder"),
        (zipped(FILES | {LINK: ".."}), "is a link"),
        (zipped(FILES | {"other/file": ""}), "outside its one folder"),
    ],
    ids=["flipped", "cut", "release", "parent", "link", "second folder"],
)
def test_a_bad_archive_leaves_no_folder(mirror, tmp_path, content, message):
    mirror.content = content
    assert message in mirror.failure()
    assert [file.suffix for file in tmp_path.iterdir()] == [".partial"]


def test_a_wrong_digest_name_or_address_is_named(mirror):
    assert "SHA-256 is" in mirror.failure("--sha256", "00")
    assert "linkproppred/ddi.zip: The requested URL returned error: 404" in mirror.failure(
        name="ogbl-ddi"
    )
    assert "the names are ogbn-arxiv" in mirror.download(name="cora", runner=refusal)
