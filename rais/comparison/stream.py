"""The stream file: experiences in the order that they arrive."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

import yaml
from pydantic import Field, ValidationError

from rad.config import Section
from rad.constants import BONAFIDE, SPOOF
from rad.data.recordings import Recording, read_labelled_recordings
from rad.errors import InputError, some
from rad.storage import PathLike, local_path

SPLITS = ("train", "dev", "eval")


class _Entry(Section):
    name: str = Field(min_length=1)
    train: str
    dev: str
    eval: str
    only: dict[Literal["attack", "domain", "speaker"], list[str]] = Field(default={})


class _File(Section):
    experiences: list[_Entry] = Field(min_length=2)
    retrieval: bool = True
    finetune: bool = False
    knowledge: list[str] = Field(default=[])


class Stream(NamedTuple):
    names: list[str]
    data: list[dict[str, list[Recording]]]
    """Each experience's recordings, by split."""
    retrieval: bool
    finetune: bool
    knowledge: list[Path]

    @classmethod
    def read(cls, file: PathLike) -> Self:
        path = local_path(file)
        try:
            described = _File.model_validate(yaml.safe_load(path.read_bytes()))
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read the stream {path}: {error}") from None
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the top"
            raise InputError(
                f"{path}, at {where}: {fault['msg']}. A stream lists two or more experiences, "
                "each with name, train, dev and eval."
            ) from None
        names = [entry.name for entry in described.experiences]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(f"{path} has several experiences named {some(repeated)}. Rename them.")
        data = [
            {split: _recordings(path.parent, number, entry, split) for split in SPLITS}
            for number, entry in enumerate(described.experiences)
        ]
        for split, recordings in data[0].items():
            for label in {BONAFIDE, SPOOF} - {each.label for each in recordings}:
                raise InputError(
                    f"{names[0]} has no {label} audio in {split}. "
                    "The first experience needs both classes."
                )
        knowledge = [path.parent / Path(each).expanduser() for each in described.knowledge]
        return cls(names, data, described.retrieval, described.finetune, knowledge)


def _recordings(folder: Path, number: int, entry: _Entry, split: str) -> list[Recording]:
    """Ids get the experience's number, so that they stay unique when experiences are joined."""
    listed = read_labelled_recordings(folder / Path(getattr(entry, split)).expanduser())
    recordings = [
        each._replace(id=f"{number}/{each.id}")
        for each in listed
        if all((getattr(each, fact) or "-") in wanted for fact, wanted in entry.only.items())
    ]
    if not recordings:
        raise InputError(f"No {split} clip of {entry.name} matches its `only`. Check the values.")
    return recordings
