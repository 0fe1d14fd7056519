"""Text to vectors: a small model from the Hub, or any LangChain `Embeddings`."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surestep.models.languages import is_foreign
from surestep.models.model_files import made_once
from surestep.state.base import clean, digest, shorten
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from surestep.models.ranking import Array

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ONNX = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_WEIGHTS = (*_ONNX, "model.safetensors")
_TOKENS = 256
_WAIT_SECONDS = 15
_RETRY_SECONDS = 60


class Embedder:
    """Gives unit vectors, or `None` with the reason in `problem`. Loads nothing until asked.

    Args:
        model: A Hub name or a folder with `tokenizer.json` and either ONNX weights or a BERT's
            safetensors, a LangChain `Embeddings`, or `"none"` to rank by words alone. By default
            an English model, and a multilingual one for text that calls for it.
    """

    def __init__(self, model: "str | Embeddings | None" = None) -> None:
        self._model = ENGLISH_MODEL if model is None else model
        if not isinstance(self._model, str) and not hasattr(model, "embed_documents"):
            raise UsageError("Embeddings must be a model's name or a LangChain Embeddings.")
        self.name = _name_of(self._model)
        self._multilingual = Embedder(MULTILINGUAL_MODEL) if model is None else self
        self._problem, self._retry_at = "", 0.0
        self._query = lru_cache(maxsize=256)(self._embed_query)

    @property
    def problem(self) -> str:
        """Why a model could not be used when it was last tried."""
        return self._problem or self._multilingual._problem

    def reader(self, query: str, among_foreign: bool = False) -> "Embedder | None":
        """The model that can compare this query with a set of texts, if there is one."""
        is_english = not is_foreign(query)
        if is_english and not among_foreign:
            return self
        return (
            self._multilingual if is_english or self._multilingual.name != ENGLISH_MODEL else None
        )

    def documents(self, texts: Sequence[str]) -> "Array | None":
        """The vectors of texts, one row each."""
        return self._attempt(lambda: unit(self._backend().embed_documents(list(texts))))

    def query(self, text: str) -> "Array | None":
        return self._attempt(lambda: self._query(text))

    def load(self) -> bool:
        """Wait for the model, however long its download takes. Says whether it can be used."""
        self._retry_at = 0.0
        if isinstance(self._model, str) and self.name.lower() != "none":
            with suppress(Exception):  # The query below reports it.
                _onnx(self._model).wait(patient=True)
        return self.query("ready") is not None

    def _embed_query(self, text: str) -> "Array":
        return unit(self._backend().embed_query(text))

    def _backend(self) -> "Embeddings | _Onnx":
        return _onnx(self._model) if isinstance(self._model, str) else self._model

    def _attempt(self, embed: Callable[[], "Array"]) -> "Array | None":
        if self.name.lower() == "none" or time.monotonic() < self._retry_at:
            return None
        try:
            vectors = embed()
        except Exception as error:  # A user's embeddings may raise anything.
            cause = shorten(" ".join(str(error).split()) or type(error).__name__, 160)
            if not isinstance(self._model, str):  # It may name a server, and users see warnings.
                logging.getLogger("surestep").warning("Embeddings %s failed: %s", self.name, cause)
                cause = type(error).__name__
            self._problem = f"Ranking by words alone: cannot use embeddings {self.name} ({cause})"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None
        self._problem = ""
        return vectors


class _Onnx:
    """An ONNX model. It loads in the background, so a slow network holds up a run only once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loaded: tuple[Any, Any] | None = None
        self._error: Exception | None = None
        self._loader: threading.Thread | None = None
        self._lock = threading.Lock()
        self._on_disk = threading.Event()

    def embed_documents(self, texts: list[str]) -> list[Any]:
        # One at a time: with quantized weights, a batch would change each of its vectors.
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> Any:
        import numpy as np

        tokenizer, session = self._loaded or self.wait()
        readable = clean(text[: _TOKENS * 16])
        ids = np.array([tokenizer.encode(readable).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {node.name: inputs[node.name] for node in session.get_inputs()}
        return session.run(None, wanted)[0][0].mean(axis=0)

    def wait(self, patient: bool = False) -> tuple[Any, Any]:
        with self._lock:
            if not self._loaded and not (self._loader and self._loader.is_alive()):
                self._loader = threading.Thread(target=self._load, daemon=True)
                self._loader.start()
                self._loader.join(_WAIT_SECONDS)
        if self._loader and (patient or self._on_disk.is_set()):
            self._loader.join()
        if not self._loaded:
            raise self._error or TimeoutError("it is still downloading")
        return self._loaded

    def _load(self) -> None:
        self._error = None
        try:
            vocabulary, weights = _file(self._name, ["tokenizer.json"]), _file(self._name, _WEIGHTS)
            config = _file(self._name, ["config.json"]) if weights.endswith("tensors") else ""
            self._on_disk.set()
            weights = _converted(Path(config), Path(weights)) if config else weights
            self._loaded = _open(vocabulary, weights)
        except Exception as error:
            self._error = error


_onnx = cache(_Onnx)


def _file(model: str, choices: Sequence[str]) -> str:
    """The first of these files that the model has. The network is used only if none is on disk."""
    if (folder := Path(model).expanduser()).is_dir():
        found = [str(folder / name) for name in choices if (folder / name).is_file()]
    else:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError

        cached = (try_to_load_from_cache(model, name) for name in choices)
        found = [path for path in cached if isinstance(path, str)]
        for name in () if found else choices:
            try:
                return hf_hub_download(model, name)
            except EntryNotFoundError as error:  # A mirror's 404 comes wrapped.
                response = getattr(error, "response", getattr(error.__cause__, "response", None))
                if response is None or response.status_code != 404:
                    raise
    if not found:
        raise FileNotFoundError(f"it has no {' or '.join(choices)}")
    return found[0]


def _converted(config: Path, weights: Path) -> str:
    """The ONNX form of these weights, made the first time."""

    def write(target: Path) -> None:
        from surestep.models.bert_to_onnx import convert

        convert(config, weights, target)

    source = weights.resolve()
    return str(made_once(f"encoder-{digest(str(source), source.stat().st_mtime)[:16]}.onnx", write))


def _open(vocabulary: str, weights: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]
    from tokenizers import Tokenizer, Truncation

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.padding, tokenizer.truncation = None, Truncation(_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return tokenizer.compile(), session


def unit(values: Any) -> "Array":
    import numpy as np

    vectors = np.asarray(values, dtype=np.float32)
    if not np.isfinite(vectors).all():
        raise ValueError("its vectors are not finite")
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled


def same_model(kept: "Array", fresh: "Array") -> bool:
    """Whether one model gave both vectors of a text. A model can change and keep its name."""
    return kept.shape == fresh.shape and float(abs(kept - fresh).max()) < 0.02


def _name_of(model: "str | Embeddings") -> str:
    """What tells one model's vectors from another's."""
    if isinstance(model, str):
        return model
    fields = ("model", "model_name", "model_id", "deployment", "dimensions", "size")
    details = (getattr(model, field, None) for field in fields)
    return ":".join([type(model).__name__, *(str(d) for d in details if isinstance(d, str | int))])
