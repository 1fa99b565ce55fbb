import json
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from toolexp.local import weights

NAME = "local/smollm2-135m"
ROWS = np.arange(1, 9, dtype=np.float32)[:, None] * np.ones(32, np.float32)


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Serve a checkpoint of one tensor in place of the hub, and list the files fetched."""
    sizes = "max_position_embeddings intermediate_size rope_theta rms_norm_eps num_hidden_layers"
    config = dict.fromkeys([*sizes.split(), "bos_token_id", "eos_token_id"], 1)
    config |= {"hidden_size": 8, "num_attention_heads": 2, "num_key_value_heads": 2}
    tokenizer = {"model": {"vocab": {"b": 1, "a": 0}, "merges": ["a b"]}, "added_tokens": []}
    entry = {"dtype": "BF16", "shape": ROWS.shape, "data_offsets": [0, ROWS.size * 2]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    bfloat16 = (ROWS.view(np.uint32) >> 16).astype("<u2").tobytes()
    contents = [json.dumps(c).encode() for c in (config, tokenizer, {"chat_template": "T"})]
    contents.append(len(header).to_bytes(8, "little") + header + bfloat16)
    fetched = []

    def download(repo, file, revision, local_dir):
        assert revision == weights.MODELS[NAME].revision
        fetched.append(file)
        time.sleep(0.01)
        local_dir.mkdir(exist_ok=True)
        (local_dir / file).write_bytes(contents[weights.FILES.index(file)])

    monkeypatch.setenv("TOOLEXP_MODELS", str(tmp_path))
    monkeypatch.setattr(weights, "hf_hub_download", download)
    return fetched


def test_each_heads_halves_are_interleaved(downloads):
    (tensor,) = gguf.GGUFReader(weights.path(NAME)).tensors
    assert tensor.name == "blk.0.attn_q.weight"
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0]
    assert rows == pytest.approx([1, 3, 2, 4, 5, 7, 6, 8], rel=0.01)


def test_an_interrupted_conversion_leaves_nothing_that_looks_finished(downloads, tmp_path):
    def interrupt(writer):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf.GGUFWriter, "write_tensors_to_file", interrupt)
        weights.path(NAME)
    assert not list(tmp_path.rglob("*.gguf"))
    assert len(gguf.GGUFReader(weights.path(NAME)).tensors) == 1
    assert not list(tmp_path.glob("*.partial"))


def test_callers_at_once_share_one_download(downloads):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(weights.path, [NAME] * 3))) == 1
    assert downloads == list(weights.FILES)
