"""A real llama-server on loopback, with a model too small to make sense: `make test-llm`. It tests the protocol."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import gguf
import pytest
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import forehand as fh
from forehand.generation.language import LanguageModel
from forehand.generation.proposers.prompted import Prompted, TaskReply
from forehand.simulation.assets.library import Library

pytestmark = pytest.mark.llm
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path):
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    *texts, weights = (Path(hf_hub_download(MODEL, name)) for name in names)
    config, tokenizer, _ = (json.loads(each.read_text("utf-8")) for each in texts)
    writer, vocabulary = gguf.GGUFWriter(path, "llama"), tokenizer["model"]["vocab"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocabulary))]
    )
    gguf.SpecialVocab(weights.parent, load_merges=True).add_to_gguf(writer)
    renaming = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(weights).items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs neighbouring rows in its rotary encoding
            tensor = tensor.unflatten(0, (count, 2, -1)).swapaxes(1, 2).flatten(0, 2)
        writer.add_tensor(
            renaming.get_name(name, (".weight",)), (tensor.half() if tensor.ndim > 1 else tensor.float()).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    assert shutil.which("llama-server"), "needs llama-server on the PATH, such as conda-forge's llama.cpp"
    write_gguf(model := tmp_path_factory.mktemp("model") / "small.gguf")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", str(port), "--ctx-size", "8192"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_the_server_keeps_to_our_schema_and_a_rejection_is_answered(url):
    replies = []

    def reject_the_first(reply):
        replies.append(reply)
        if len(replies) == 1:
            raise fh.ForehandError("Try another.")
        return reply

    reply = LanguageModel(url).ask("Reply in JSON.", [], {"sentence": "open the door"}, TaskReply, reject_the_first)
    assert isinstance(reply, TaskReply) and len(replies) == 2


def test_what_it_says_becomes_a_sound_task_or_a_reasoned_refusal(url):
    proposer, tasks = Prompted(Library(), LanguageModel(url)), []
    for sentence in ("fill a cup with milk", "put the apple in the bowl", "put the pen in the desk"):
        try:
            tasks.append(proposer.interpret(sentence))
        except fh.ForehandError as error:
            assert "no usable reply" in str(error) or "finds no task" in str(error)
            assert "schema" not in str(error)
    assert tasks and all(task.target in Library().categories for task in tasks)
