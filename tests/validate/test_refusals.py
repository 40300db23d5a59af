"""Mistakes, and a hub that says no. None of this loads torch."""

import http.server
import json
import threading

import pytest

from command import INSTALLED, refusal
from folders import llama
from onnxray._commands import validate
from onnxray._native import Error

ANSWERS = {"gated": (401, "GatedRepo"), "missing": (404, "RepoNotFound")}
CONFIG = json.dumps({"model_type": "gpt2"}).encode()


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, code = ANSWERS.get(self.path.split("/")[2], (200, ""))
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": "a" * 40, "ETag": '"b"'}
        for name, value in (headers | {"Content-Length": len(CONFIG)}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        yield server, {"program": INSTALLED, "env": environment}
        server.shutdown()


@pytest.mark.parametrize(("name", "cause"), [("gated", "is gated"), ("missing", "check the id")])
def test_the_hubs_refusal_gets_one_line(hub, name, cause):
    assert cause in refusal("validate", "-m", f"some/{name}", **hub[1])


def test_without_a_network_a_config_seen_before_still_serves(hub):
    """The exporter is looked for once the config is read."""
    server, settings = hub
    flags = ["validate", "-m", "some/model", "--export", "custom"]
    assert "needs experimental_experiment" in refusal(*flags, **settings)
    server.shutdown()
    server.server_close()
    assert "needs experimental_experiment" in refusal(*flags, **settings)
    assert "out of reach" in refusal("validate", "-m", "some/other", **settings)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-t", "text-generatoin"], "did you mean text-generation"),
        (["--export", "magic"], "onnx-dynamo"),
        (["--mop", "layers"], "KEY=VALUE"),
        (["--mop", "rope_scaling={'a'"], "not a Python literal"),
        (["--iop", "batch_size=0"], "from 1"),
        (["-i", "absent.pt"], "absent.pt: no such file"),
        (["-i", __file__, "--iop", "batch_size=3"], "not with -i"),
        (["--subfolder", "unet"], "no unet/config.json"),
        (["--seed", "x"], "--seed takes a whole number, not 'x'"),
        (["-z"], "validate has no option -z"),
        (["-o", "a.xlsx"], "use one of .html"),
        (["-o", "absent/a.json"], "its folder is missing"),
        (["-o", "model.onnx"], "takes a folder"),
        (["-o", "a", "-o", "b"], "one folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, cause):
    with pytest.raises(Error, match=cause):
        validate.main(["-m", llama(tmp_path), *flags])


def test_quiet_makes_the_failure_a_key_and_a_row(tmp_path, capsys):
    (tmp_path / "config.json").write_text("{")
    assert validate.main(["-m", str(tmp_path), "-q", "-o", str(tmp_path / "row.csv")]) == 2
    assert (
        f":ERR_create,{tmp_path}/config.json: it does not read as JSON" in capsys.readouterr().out
    )
    assert "ERR_create" in (tmp_path / "row.csv").read_text().splitlines()[0]


def test_without_a_model_the_tasks_and_their_inputs_are_listed(capsys):
    assert validate.main([]) == 0
    assert len(capsys.readouterr().out.split()) == 22
    assert validate.main(["-t", "text-generation"]) == 0
    assert "past_key_values" in capsys.readouterr().out
