"""Download a model once and convert it to the GGUF file that llama.cpp reads."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_path
from tqdm.auto import tqdm

from toolexp.local.catalog import MODELS

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
Q8_0 = gguf.GGMLQuantizationType.Q8_0


def path(name: str) -> Path:
    """The model's GGUF file, made on first use. Only a finished file ever has this name."""
    spec = MODELS[name]
    folder = Path(os.environ.get("TOOLEXP_MODELS") or user_cache_path("toolexp") / "models")
    target = folder.expanduser() / f"{name.removeprefix('local/')}-{spec.revision[:8]}-q8_0.gguf"
    if target.exists():
        return target
    work = target.with_suffix(".partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():  # another process may have made it while we waited
            for file in FILES:
                hf_hub_download(spec.repo, file, revision=spec.revision, local_dir=work)
            convert(work, work / "converting")
            (work / "converting").replace(target)
            shutil.rmtree(work)
    return target


def convert(source: Path, target: Path) -> None:
    """Write the Llama-style checkpoint in the folder `source` as one Q8_0 file."""
    config, tokenizer, chat = (json.loads((source / file).read_bytes()) for file in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    try:
        _describe_network(writer, config)
        _describe_tokenizer(writer, config, tokenizer, chat["chat_template"])
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        for name, tensor in _tensors(source / "model.safetensors"):
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # The checkpoint rotates the two halves of a head; llama.cpp rotates neighbours.
                half = config["hidden_size"] // config["num_attention_heads"] // 2
                halves = tensor.reshape(-1, 2, half, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            renamed = f"{names[name.removesuffix('.weight')]}.weight"
            if tensor.ndim == 1:
                writer.add_tensor(renamed, tensor)
            else:
                writer.add_tensor(renamed, gguf.quantize(tensor, Q8_0), raw_dtype=Q8_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _tensors(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each bfloat16 tensor of a safetensors file, widened: numpy has no type of that size."""
    with file.open("rb") as stream:
        size = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(size))
    header.pop("__metadata__", None)
    for name, entry in tqdm(header.items(), "Converting weights", leave=False, delay=2):
        offset = 8 + size + entry["data_offsets"][0]
        bits = np.fromfile(file, "<u2", math.prod(entry["shape"]), offset=offset)
        yield name, (bits.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], template: str
) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
