"""A call, a follow-up and a failing check against a real local model, served by llama.cpp on loopback.

It needs `llama-server` on PATH, or micromamba to get it from conda-forge. Without --gguf it downloads
HuggingFaceTB/SmolLM2-135M-Instruct (Apache 2.0), which answers but calls no tools.
"""

import argparse
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.wire import Wire
from tests.world import World, until

CACHE = Path(__file__).parent.parent / ".cache/real-model"


def llama_server():
    if found := shutil.which("llama-server"):
        return found
    if not (CACHE / "llama/bin/llama-server").exists():
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", CACHE / "llama"]
        subprocess.run([*create, "llama.cpp=*=cpu*"], check=True)
    return CACHE / "llama/bin/llama-server"


def small_model():
    if not (file := CACHE / "model.gguf").exists():
        needs = [word for name in ("gguf", "huggingface_hub", "ml_dtypes", "safetensors") for word in ("--with", name)]
        convert = [Path(sys.executable).with_name("uv"), "run", "-q", "--no-project", *needs, "python", "-P"]
        CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run([*convert, Path(__file__).with_name("to_gguf.py"), file], check=True)
    return file


def is_ready(port):
    with suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health")
    return False


def tour(world, port):
    instructions = world.write(world.root / "instructions", "Answer in one short sentence.\n")
    top = f'model = "local"\nmodel_instructions_file = "{instructions}"\nweb_search = "disabled"\n'
    config = world.model.codex_config().replace(f":{world.model.server_port}/", f":{port}/")
    world.write(world.codex_home / "config.toml", top + config)
    with Wire(world) as wire:
        first = wire.call("AskCodex", prompt="What is the capital of France?")
        second = wire.call("AskCodex", prompt="And of Italy?", sessionId=first.get("sessionId"))
        checked = wire.call("AskCodex", prompt="Make the check pass.", check="echo not yet; false")
    for result in (first, second, checked):
        print(f"{result['status']} in {result['durationSeconds']} s: {result.get('answer', '')[:80]!r}")
    assert first["status"] == second["status"] == "completed" and first["answer"] and second["answer"]
    assert second["sessionUsage"]["outputTokens"] == first["usage"]["outputTokens"] + second["usage"]["outputTokens"]
    assert checked["error"]["kind"] == "check" and checked["check"]["tail"] == "not yet", checked


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev real-model", description=__doc__)
    parser.add_argument("--gguf", help="another model's file")
    model = parser.parse_args().gguf or small_model()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    command = [llama_server(), "-m", model, "--port", str(free_port), "-c", "8192", "--temp", "0", "--log-disable"]
    # So small a model can repeat itself without end.
    command += ["--predict", "100"] if model == CACHE / "model.gguf" else []
    with subprocess.Popen(command) as server, World() as throwaway:
        try:
            until(lambda: is_ready(free_port), 120)
            tour(throwaway, free_port)
        finally:
            server.terminate()
