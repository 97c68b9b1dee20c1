"""A stand-in for the Hugging Face hub, with commits and branches, and for its Xet storage."""

import hashlib
import json
import re
import time
from contextlib import contextmanager
from urllib.parse import unquote

from huggingface_hub import constants, hf_api
from stand_in import serving

ROUTE = re.compile(r"/api/models/(?P<listed>[^/]+/[^/?]+)(/revision/(?P<at>[^?]+))?|/(.+)/resolve/([^/]+)/(.+)")
XET_CHUNK = 4096


class Hub:
    def __init__(self):
        self.commits, self.branches = {}, {}  # by repository and commit or branch
        self.requests, self.fetched = 0, []
        self.weights = "whole"  # or "cut", or "slow"
        self.has_xet, self.url = False, None
        self.described = {}  # more that it tells of every repository

    def commit(self, repository, folder, branch="main", commit=None, **changes):
        """`changes` are more files, by stem and without `.json`."""
        files = {each.relative_to(folder).as_posix(): each.read_bytes() for each in folder.rglob("*") if each.is_file()}
        files |= {f"{stem}.json": json.dumps(content).encode() for stem, content in changes.items()}
        commit = commit or f"{len(self.commits) + 1:040x}"
        self.commits[repository, commit], self.branches[repository, branch] = files, commit
        return commit

    def __call__(self, request):
        self.requests += 1
        if request.path.startswith("/xet/"):
            return self.xet(request, *request.path.split("/")[2:])
        route = ROUTE.match(request.path)
        repository = route["listed"] or route[4]
        revision = unquote(route["at"] or route[5] or "main")
        commit, name = self.branches.get((repository, revision), revision), route[6]
        if (repository, "main") not in self.branches:
            return request.begin(404, X_Error_Code="RepoNotFound")
        if (files := self.commits.get((repository, commit))) is None:
            return request.begin(404, X_Error_Code="RevisionNotFound")
        if name is None:
            siblings = [{"rfilename": each} for each in files]
            return self.send(request, {"id": repository, "siblings": siblings} | self.described)
        if name not in files:
            return request.begin(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.file(request, commit, name, files[name])

    def send(self, request, content):
        request.begin(Content_Type="application/json")
        request.wfile.write(json.dumps(content).encode())

    def file(self, request, commit, name, content):
        digest, is_weights = hashlib.sha256(content).hexdigest(), name.endswith(".safetensors")
        xet = {"X_Xet_Hash": digest, "X_Xet_Refresh_Route": f"{self.url}/xet/token"}
        headers = xet if self.has_xet and is_weights else {}
        request.begin(X_Repo_Commit=commit, ETag=digest, Content_Length=len(content), **headers)
        if request.command == "GET":
            self.fetched.append(name)
            self.write(request, content, self.weights if is_weights else "whole")

    def write(self, request, content, manner):
        for start in range(0, 0 if manner == "cut" else len(content), XET_CHUNK):
            request.wfile.write(content[start : start + XET_CHUNK])
            if manner == self.weights == "slow":
                time.sleep(1)

    def xet(self, request, *route):
        """A file is one block of chunks, each with a header of its sizes and no compression."""
        if route == ("token",):
            expiry = int(time.time()) + 3600
            return request.begin(X_Xet_Cas_Url=f"{self.url}/xet", X_Xet_Access_Token="t", X_Xet_Token_Expiration=expiry)
        contents = (content for files in self.commits.values() for content in files.values())
        content = next((each for each in contents if hashlib.sha256(each).hexdigest() == route[-1]), None)
        if content is None or route[0] == "v2":
            return request.begin(404)
        chunks = [content[start : start + XET_CHUNK] for start in range(0, len(content), XET_CHUNK)]
        block = b"".join((b"\0" + len(chunk).to_bytes(3, "little")) * 2 + chunk for chunk in chunks)
        if route[0] == "block":
            self.fetched.append("xet")
            request.begin(206, Content_Length=len(block))
            return self.write(request, block, self.weights)
        if int(request.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0]) >= len(content):
            return request.begin(416)
        whole = {"start": 0, "end": len(chunks)}
        fetch = {
            "range": whole,
            "url": f"{self.url}/xet/block/{route[-1]}",
            "url_range": {"start": 0, "end": len(block) - 1},
        }
        terms = [{"hash": route[-1], "unpacked_length": len(content), "range": whole}]
        return self.send(request, {"offset_into_first_range": 0, "terms": terms, "fetch_info": {route[-1]: [fetch]}})


def point_at(url, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(hf_api.api, "endpoint", url)


@contextmanager
def served(tmp_path, monkeypatch):
    """An empty hub, while this process has an empty cache and knows no other."""
    with serving(stand_in := Hub()) as stand_in.url:
        stand_in.cache = tmp_path / "hub"
        point_at(stand_in.url, monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(stand_in.cache))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
        yield stand_in
