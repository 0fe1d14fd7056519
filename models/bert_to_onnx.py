"""Converts a BERT encoder from safetensors to 8-bit ONNX, for models that publish no ONNX."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_LARGEST_WEIGHT = 63
"""Seven bits, since a processor without VNNI overflows when it adds products of eight."""
_FUSED = "com.microsoft"


def convert(config: Path, weights: Path, target: Path) -> None:
    """Write a model that takes one text's `input_ids` and gives a vector for each token."""
    settings = json.loads(config.read_text("utf-8"))
    if (settings.get("model_type"), settings.get("hidden_act")) != ("bert", "gelu"):
        raise ValueError("it has no ONNX weights, and only a BERT model can be converted")
    with safe_open(weights, "np") as file:
        names = file.keys()
        graph = _Graph({n.removeprefix("bert."): file.get_tensor(n) for n in names}, settings)
    hidden = graph.embeddings("input_ids")
    for number in range(settings["num_hidden_layers"]):
        hidden = graph.layer(f"encoder.layer.{number}", hidden)
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    vectors = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, "bert", [ids], [vectors], graph.constants)
    operators = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    onnx.save(helper.make_model(whole, opset_imports=operators, ir_version=8), target, "protobuf")


class _Graph:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, tensors: dict[str, Any], settings: dict[str, Any]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._tensors, self._settings = tensors, settings

    def embeddings(self, ids: str) -> str:
        table, scales = _quantized(self._take("embeddings.word_embeddings.weight"), 1, 127)
        words = self._node("Cast", self._node("Gather", table, ids), to=TensorProto.FLOAT)
        words = self._node("Mul", words, self._node("Gather", scales, ids))
        places = self._take("embeddings.position_embeddings.weight")
        places += self._take("embeddings.token_type_embeddings.weight")[0]
        places = self._node(
            "Slice", places, np.zeros(1, np.int64), self._node("Shape", ids, start=1)
        )
        return self._normed("embeddings", words, places)

    def layer(self, name: str, hidden: str) -> str:
        parts = (
            self._dense(f"{name}.attention.self.{p}", hidden) for p in ("query", "key", "value")
        )
        heads = self._settings["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *parts, domain=_FUSED, num_heads=heads)
        attended = self._dense(f"{name}.attention.output.dense", attended)
        hidden = self._normed(f"{name}.attention.output", attended, hidden)
        wide = self._node("Gelu", self._dense(f"{name}.intermediate.dense", hidden), domain=_FUSED)
        return self._normed(f"{name}.output", self._dense(f"{name}.output.dense", wide), hidden)

    def _dense(self, name: str, given: str) -> str:
        weights, scales = _quantized(self._take(f"{name}.weight").T, 0, _LARGEST_WEIGHT)
        inputs = given, weights, scales[0], "", self._take(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", *inputs, domain=_FUSED)

    def _normed(self, name: str, first: str, second: str) -> str:
        terms = (self._take(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total, epsilon = self._node("Add", first, second), self._settings["layer_norm_eps"]
        return self._node("LayerNormalization", total, *terms, epsilon=epsilon)

    def _take(self, name: str) -> Any:
        return np.asarray(self._tensors.pop(name), np.float32)

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def _quantized(values: Any, axis: int, largest: int) -> tuple[Any, Any]:
    """Whole numbers up to `largest`, and the scale of each row or column. Spends `values`."""
    sizes = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
    scales = np.maximum(sizes, 1e-9) / np.float32(largest)
    values /= scales
    return values.round(out=values).astype(np.int8), scales
