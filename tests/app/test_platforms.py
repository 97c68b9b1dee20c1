"""What is done differently on Windows and macOS, as far as any machine can check it."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from driving import playing

from gpt2_play.app.state.live import reproducing
from gpt2_play.app.state.live.shells import PowerShell
from gpt2_play.app.ui import host
from gpt2_play.engine.errors import PlayError

WORDS = ["--", "--top-p=0.9", "--ids=1,2", "-1", "007", "1kb", "a & b; c | d > e", "it's ‘so’ “very” „odd“"]
WORDS += ["$HOME $(exit 3) `n", "two\nlines", "C:\\a folder\\model", "C:\\run\\", " 你好 ", "@a #b {c}", "--stop="]


@pytest.mark.skipif(not shutil.which("pwsh"), reason="PowerShell is not on PATH")
@pytest.mark.parametrize("passing", ["Legacy", "Standard"])  # as in Windows PowerShell 5.1, and from 7.3 on
def test_powershell_passes_every_word_as_it_is(passing, tmp_path):
    shell = PowerShell()
    (echo := tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    words = [*map(shell.quote, [sys.executable, str(echo), *WORDS]), shell.flag_from_variable("--notes", "NOTES")]
    (script := tmp_path / "pasted.ps1").write_text(
        f"$PSNativeCommandArgumentPassing = '{passing}'; & {' '.join(words)}"
    )
    quiet = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    printed = subprocess.check_output(["pwsh", "-NoProfile", script], env=quiet | {"NOTES": "a $note"})
    assert json.loads(printed) == [*WORDS, "--notes=a $note"]
    assert subprocess.run(["pwsh", "-NoProfile", script], env=quiet, capture_output=True).stdout == b""


@pytest.mark.parametrize("word", ['say "hi"', "a folder\\", "", "--%"])
def test_what_powershell_would_garble_is_refused(word):
    with pytest.raises(PlayError, match="PowerShell"):
        PowerShell().quote(word)


@pytest.mark.parametrize(("prompt", "ending"), [("It's $5\nor so", '"It\'s `$5`nor so"'), ('"Hi"', '"--prompt-ids=')])
async def test_on_windows_the_command_is_for_powershell(tiny, prompt, ending, monkeypatch):
    monkeypatch.setattr(reproducing, "SHELL", PowerShell())
    async with playing(tiny, prompt=prompt) as d:
        await d.press("ctrl+g", "tab", "C")
        assert d.app.clipboard.startswith("gpt2-play generate ") and ending in d.app.clipboard


async def test_a_mac_copies_with_pbcopy_unless_it_is_reached_over_ssh(tiny, tmp_path, monkeypatch):
    (pbcopy := tmp_path / "pbcopy").write_text('#!/bin/sh\n{ echo "$LC_ALL"; cat; } >pasteboard\n')
    pbcopy.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform="darwin"))
    async with playing(tiny) as d:
        d.app.copy_to_clipboard("café")
        monkeypatch.setenv("SSH_CONNECTION", "from afar")
        d.app.copy_to_clipboard("tea")
        assert d.app.clipboard == "tea"
    assert (tmp_path / "pasteboard").read_text("utf-8") == "en_US.UTF-8\ncafé"


@pytest.mark.skipif(sys.platform != "linux", reason="only there does SSL_CERT_FILE name what the system trusts")
def test_a_server_is_sent_nothing_until_the_system_trusts_its_certificate(cli, tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context, asked = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain("cert", "key")

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = "generate", "a", "--server", f"https://127.0.0.1:{server.server_port}"
        cli(*command).assert_refused("certificate")
        assert not asked
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        cli(*command)
        server.shutdown()
    assert asked
