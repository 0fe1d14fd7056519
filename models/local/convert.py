"""Writes a SmolLM model as an 8-bit GGUF file for llama.cpp."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors import safe_open

from surestep.models.local import cores

_Q8 = gguf.GGMLQuantizationType.Q8_0
_SPLITTERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
"""llama.cpp's names for the way in which each architecture's tokenizer splits words."""
_SLICE = 2**17
_ALMOST_HALF = np.nextafter(np.float32(0.5), np.float32(0))


def write_gguf(name: str, folder: Path, target: Path) -> None:
    """Converts the model in `folder`, as Transformers saves it, to the file `target`."""
    config = json.loads((folder / "config.json").read_bytes())
    out = gguf.GGUFWriter(target, config["model_type"])
    out.add_name(name)
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_shape(out, config)
    _add_vocabulary(out, config, json.loads((folder / "tokenizer.json").read_bytes()))
    for shard in sorted(folder.glob("model*.safetensors")):
        _add_weights(out, config, shard)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def _add_shape(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_vocab_size(config["vocab_size"])


def _add_vocabulary(
    out: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    added, kind = tokenizer["added_tokens"], gguf.TokenType
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {t["content"]: kind.CONTROL if t["special"] else kind.USER_DEFINED for t in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(_SPLITTERS[config["model_type"]])
    out.add_token_list(tokens)
    out.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    out.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def _interleave_rotary(weight: np.ndarray, heads: int) -> np.ndarray:
    """Reorders a head's rows: llama.cpp rotates neighbours, and Transformers its two halves."""
    rows, columns = weight.shape
    return weight.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


def _add_weights(out: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(path, framework="numpy") as tensors, ThreadPoolExecutor(cores()) as pool:
        for key in tensors.offset_keys():
            weight = tensors.get_tensor(key)
            if count := heads.get(key.split(".")[-2]):
                weight = _interleave_rotary(weight, count)
            name = names.get_name(key, try_suffixes=(".weight",)) or key
            if weight.ndim == 1:
                out.add_tensor(name, weight.astype(np.float32))
            else:
                # Slices that fit the CPU's cache are converted side by side.
                slices = np.array_split(weight, max(1, weight.size // _SLICE))
                out.add_tensor(name, np.vstack(list(pool.map(_quantize, slices))), raw_dtype=_Q8)


def _quantize(rows: np.ndarray) -> np.ndarray:
    """Quantizes rows to the same bytes as `gguf.quantize` gives, in a third of the time."""
    blocks = rows.astype(np.float32).reshape(-1, 32)
    largest = np.abs(blocks).ravel()
    while largest.size > len(blocks):
        largest = np.maximum(largest[::2], largest[1::2])
    scale = largest[:, None] / 127
    blocks *= np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)
    blocks += np.copysign(_ALMOST_HALF, blocks)
    packed = np.hstack([scale.astype(np.float16).view(np.int8), blocks.astype(np.int8)])
    return packed.view(np.uint8).reshape(len(rows), -1)
