"""Finds a GGUF file: on disk, on the Hub, or by converting a SmolLM model."""

import re
import sys
from functools import partial
from pathlib import Path

from huggingface_hub import (
    hf_hub_download,
    list_repo_files,
    snapshot_download,
    try_to_load_from_cache,
)

from surestep.models.model_files import made_once

_DEFAULT = "HuggingFaceTB/SmolLM3-3B"
_SMOLLM = re.compile(r"HuggingFaceTB/(SmolLM2-[\d.]+[MB](?=-Instruct)|SmolLM3-3B$)(?:-Instruct)?")
_PREFERRED = ("q4_k_m", "q8_0", "")


def find_weights(source: str) -> tuple[Path, str]:
    """The file, and a chat template if the file's own is not to be used."""
    if small := _SMOLLM.fullmatch(source or _DEFAULT):
        converted = made_once(f"{small[1].lower()}-q8.gguf", partial(_convert, small[0]))
        return converted, _template(small[0], small[1].partition("-")[0])
    path = Path(source).expanduser()
    if path.is_file():
        return path, ""
    hub = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:/(.+))?", source)
    if not hub or hub[1].lower().endswith(".gguf") or path.is_dir():
        raise FileNotFoundError(f"there is no file {path}; give a .gguf file or OWNER/REPO[/FILE]")
    if Path(hub[1].partition("/")[0]).is_dir() and hub[2]:
        raise FileNotFoundError(f"there is no file {path}")
    return _download(hub[1], hub[2] or _choose(hub[1])), ""


def _template(repo: str, family: str) -> str:
    """The chat template. SmolLM3 needs its own wording, or it writes calls as bare JSON."""
    ours = Path(__file__).with_name(f"{family.lower()}.jinja").read_text("utf-8")
    if family == "SmolLM2":
        return ours
    return ours + _download(repo, "chat_template.jinja").read_text("utf-8")


def _choose(repo: str) -> str:
    names = (name for name in list_repo_files(repo) if name.lower().endswith(".gguf"))
    whole = sorted(name for name in names if not re.search(r"mmproj|-\d+-of-\d+", name))
    for wanted in _PREFERRED:
        for name in whole:
            if wanted in name.lower():
                return name
    raise FileNotFoundError(f"{repo} has no model in a single .gguf file")


def _download(repo: str, name: str) -> Path:
    if isinstance(cached := try_to_load_from_cache(repo, name), str):
        return Path(cached)
    print(f"Downloading {name} of {repo} from Hugging Face.", file=sys.stderr)
    return Path(hf_hub_download(repo, name))


def _convert(repo: str, target: Path) -> None:
    from surestep.models.local.convert import write_gguf

    print(f"The first run makes {target.with_suffix('.gguf')} from {repo}.", file=sys.stderr)
    needed = ["config.json", "tokenizer.json", "model*.safetensors"]
    write_gguf(repo, Path(snapshot_download(repo, allow_patterns=needed)), target)
