"""Fetching a public set's files from the Hugging Face hub."""

from pathlib import Path

from toolexp.errors import InputError

_PREFIX = "hf://datasets/"
_OFFICIAL = ("gorilla-llm/Berkeley-Function-Calling-Leaderboard", "nvidia/When2Call")


def is_id(location: str | Path) -> bool:
    """Whether this names the hub. Any other text is a path, so a typo never goes online."""
    return isinstance(location, str) and location.startswith((_PREFIX, *_OFFICIAL))


def local(location: str | Path) -> Path:
    """The local copy of `OWNER/NAME` or `OWNER/NAME/FILE`; a path is returned as it is."""
    if not is_id(location):
        return Path(location)
    from huggingface_hub import snapshot_download

    owner, _, rest = str(location).removeprefix(_PREFIX).partition("/")
    name, _, file = rest.partition("/")
    wanted = [file, f"possible_answer/{file}"] if file else ["*.json", "*.csv", "*test*.jsonl"]
    try:
        folder = snapshot_download(f"{owner}/{name}", repo_type="dataset", allow_patterns=wanted)
    except (OSError, ValueError) as error:
        why = str(error).strip().splitlines()[0]
        raise InputError(f"{location}: the hub did not give it ({why}); use a local copy") from None
    return Path(folder) / file
