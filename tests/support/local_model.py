"""A real, very small model behind an OpenAI-compatible server on loopback.

    python -m tests.support.local_model DIR

prepares it once; that needs micromamba, a network and about 1.5 GB. `serve_local_model(DIR)` then
runs it offline. It tests the plumbing, not judgement: the model can only imitate the examples in
local_model.jinja, which look up an order and report on it.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = Path(__file__).with_suffix(".jinja")
SERVER = "llama/bin/llama-server"
WEIGHTS = "model-q8.gguf"
CONTEXT = 4096


def prepare(directory):
    """Does only the steps whose result is missing."""
    directory = Path(directory).resolve()
    directory.mkdir(parents=True, exist_ok=True)

    def run(*command):
        subprocess.run(command, cwd=directory, check=True)

    if not (directory / SERVER).exists():
        run("micromamba", "create", "-y", "-p", directory / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*")
    if not (directory / WEIGHTS).exists():
        python = directory / "venv/bin/python"
        run(sys.executable, "-m", "venv", "venv")
        run(python, "-m", "pip", "install", "--quiet", "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
        # -P keeps this file's neighbours from shadowing the packages just installed.
        run(python, "-P", Path(__file__).resolve(), "--convert", "model-f32.gguf")
        run(directory / "llama/bin/llama-quantize", "model-f32.gguf", "unfinished.gguf", "Q8_0", "1")
        (directory / "unfinished.gguf").rename(directory / WEIGHTS)
        (directory / "model-f32.gguf").unlink()


def convert(target):
    """Download the model and write it as GGUF. Runs in the directory's own environment.

    llama.cpp's converter would do the same, but it needs PyTorch.
    """
    import gguf
    import ml_dtypes  # noqa: F401 (teaches numpy the bfloat16 of the weights)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    def fetch(name):
        return Path(hf_hub_download(REPOSITORY, name, local_dir="download"))

    config = json.loads(fetch("config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, config, json.loads(fetch("tokenizer.json").read_bytes()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(fetch("model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = tensor[rotary_order(len(tensor), head_size)]
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe_network(writer, config):
    for add, setting in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
    ]:
        add(config[setting])


def describe_tokenizer(writer, config, tokenizer):
    from gguf import TokenType

    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {added["id"] for added in tokenizer["added_tokens"]}
    numbers = range(len(tokens))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types([TokenType.CONTROL if n in control else TokenType.NORMAL for n in numbers])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def rotary_order(rows, head_size):
    """Hugging Face pairs a row with the one half a head away; llama.cpp wants them side by side."""
    half = head_size // 2
    return [
        row for head in range(0, rows, head_size) for first in range(head, head + half) for row in (first, first + half)
    ]


@contextmanager
def serve_local_model(directory):
    """Yield the base URL. The server takes any key and any model name, and logs to server.log."""
    directory = Path(directory).resolve()
    if not (directory / WEIGHTS).exists():
        raise FileNotFoundError(f"No model yet. Run: python -m tests.support.local_model {directory}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *(directory / SERVER, "--model", directory / WEIGHTS, "--host", "127.0.0.1", "--port", str(port)),
        *("--jinja", "--chat-template-file", TEMPLATE, "--ctx-size", str(CONTEXT), "--parallel", "1"),
        *("--temp", "0", "--predict", "200", "--threads", "1"),
    ]
    # Spinning worker threads make it far slower on a busy machine.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    log = directory / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama-server did not start; see {log}.")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--convert", target]:
            convert(target)
        case [directory] if not directory.startswith("-"):
            prepare(directory)
        case _:
            sys.exit(__doc__)
