"""What the project keeps, one JSON file to a record. docs/studio.md describes the folder."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from meshreel.apps.studio.exports import FormatName
from meshreel.config.resolve import NO_MODEL
from meshreel.io.files import replacing

log = logging.getLogger(__name__)

# With the prompt, these say what a look is to show. Another value asks for another look.
RECIPE = ("model", "part", "environment", "front")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(indent=1), "utf-8")


class View(Record):
    """A scene, and the options that are set for it: by their Python names, and as they were typed."""

    scene: str
    options: dict[str, str] = {}

    def only(self, names: tuple[str, ...]) -> "View":
        return View(scene=self.scene, options={name: self.options[name] for name in names if name in self.options})


class KeySet(Record):
    """The keys that were painted for one view."""

    view: View
    paintings: dict[int, str] = {}  # file names, by frame
    suggested: tuple[int, ...] = ()
    coverage: float = 0  # of the suggested frames
    camera_aspect: float = 0  # what the view has without a size, if that is known
    has_own_camera: bool = False  # the file's, whose path does not depend on the shot's duration


class Setup(View):
    """All that a render depends on."""

    prompt: str = ""
    looks: tuple[str, ...] = ()
    looks_recipe: dict[str, str] = {}  # the recipe at the time when the looks were picked
    keys: tuple[KeySet, ...] = ()

    @property
    def recipe(self) -> dict[str, str]:
        """White space makes no difference to it."""
        texts = {"prompt": self.prompt} | {name: self.options.get(name, "") for name in RECIPE}
        if texts["model"] == NO_MODEL:  # which shows any look as it is
            texts["model"] = self.looks_recipe.get("model", "")
        lines = {name: [" ".join(line.split()) for line in text.strip().splitlines()] for name, text in texts.items()}
        return {name: ("\n" if name == "part" else " ").join(filter(None, own)) for name, own in lines.items()}

    @property
    def looks_in_use(self) -> tuple[str, ...]:
        return self.looks if self.recipe == self.looks_recipe else ()

    @property
    def repainted(self) -> list[str]:
        """If only some objects have new words, their lines of `part`: the look can stay, with those painted again."""
        now, then = self.recipe, self.looks_recipe
        lines, earlier = (
            dict(line.partition("=")[::2] for line in r.get("part", "").splitlines()) for r in (now, then)
        )
        if len(self.looks) != 1 or now | {"part": ""} != then | {"part": ""} or earlier.keys() - lines.keys():
            return []
        return [f"{name}={words}" for name, words in lines.items() if earlier.get(name) != words]

    def with_values(self, values: Mapping[str, str]) -> Self:
        """Of the prompt and of options. An empty one is unset."""
        options = {name: text for name, text in {**self.options, **values}.items() if text.strip() and name != "prompt"}
        return self.but(prompt=values.get("prompt", self.prompt), options=options)

    def with_looks(self, looks: tuple[str, ...]) -> Self:
        return self.but(looks=looks, looks_recipe=self.recipe)


class ShotRecord(Record):
    setup: Setup
    created: float
    name: str = ""  # without one, it goes by its scene's
    take: str = ""  # the one in the viewer
    earlier: tuple[Setup, ...] = ()  # for undo
    later: tuple[Setup, ...] = ()  # for redo


class Entry(Record):
    """Of a library."""

    name: str = ""
    created: float = 0
    scene: str = ""
    prompt: str = ""
    options: dict[str, str] = {}
    is_damaged: bool = False


class LookRecord(Entry):
    """Its options are those of its recipe."""

    seed: int = 0
    made_by: str = ""


class TakeRecord(Entry):
    scene: str
    number: int = 0
    shot: str = ""
    looks: tuple[str, ...] = ()
    paintings: dict[int, str] = {}
    keyframes: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        """Up to 0.4.0 a take had one look, by its path."""
        if isinstance(data, dict) and isinstance(data.get("look"), str):
            return data | {"looks": [PurePosixPath(data["look"]).stem]}
        return data


class Export(Record):
    take: str
    format_name: FormatName
    options: dict[str, str] = {}


class JobRecord(Record):
    kind: Literal["looks", "extend", "render", "export"]
    shot: str
    setup: Setup
    created: float
    count: int = 1  # of the looks that are still to be made
    export: Export | None = None
    error: str = ""


def new_id() -> str:
    return secrets.token_hex(6)


def read_each[Kind: Record](kind: type[Kind], folder: Path) -> Iterator[tuple[str, Kind]]:
    """With their ids. A damaged one is passed over, and its file stays."""
    for path in folder.glob("*.json"):
        try:
            yield path.stem, kind.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            log.warning("%s is damaged, and is left out.", path)
