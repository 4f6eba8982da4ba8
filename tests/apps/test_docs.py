"""The commands and the Python that the docs show, run as they stand."""

import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import av
import pytest

from meshreel import Settings
from meshreel.apps.cli import commands
from meshreel.apps.cli.arguments import parse
from meshreel.apps.cli.main import main
from tests.fbx_builder import text_fbx
from tests.gltf_builder import QUAD, Gltf, slide
from tests.scenes import cube

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def lines_of(page):
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"^meshreel (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    ]


def test_every_command_and_option_is_shown_and_every_link_leads_somewhere():
    text = "\n".join(PAGES.values())
    assert {parse(line).command for page in PAGES for line in lines_of(page)} == set(commands.COMMANDS)
    assert [option.name for option in fields(Settings) if f"`--{option.name.replace('_', '-')}" not in text] == []
    for page, content in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", content):
            assert (ROOT / ("" if page == "README.md" else "docs") / target).exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(Path(target).name or page, ""), re.MULTILINE)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                page,
                anchor,
            )


@pytest.fixture
def desk(tiny, tmp_path, monkeypatch):
    """Small files under the names that the docs use, and a tiny model in place of Stable Diffusion."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("meshreel.runtime.models.open_model", lambda *_: tiny)
    Path("hero.fbx").write_text(text_fbx())
    Path("run.fbx").write_text(text_fbx(mesh=False, keys=[(2, "Lcl Rotation", "Z", 0, 20)]))
    fox, yard = Gltf(), Gltf()
    body = fox.node(mesh=fox.mesh(*cube()), name="fox")
    for name in ("Walk", "Run"):
        fox.clip(name, slide(body, [0.2, 0, 0], 0.55))
    fox.save(tmp_path / "fox.glb")
    strip = [[x, y, 0] for y in range(3) for x in range(2)]
    yard.node(mesh=yard.mesh(strip, [[0, 1, 3], [0, 3, 2], [2, 3, 5], [2, 5, 4]]), name="Body")
    yard.node(mesh=yard.mesh(QUAD[:, [0, 2, 1]] * 9 - [4, 0, 4]), name="Floor")
    yard.clip("Still", slide(0, [0, 0, 0.1], 0.1))
    yard.save(tmp_path / "set.glb")
    Path("shot.toml").write_text(blocks("reference.md", "toml")[0].replace("1280x720", "64x36"))


@pytest.mark.parametrize(
    "pages", [("README.md",), ("first-shot.md", "pictures.md"), ("reference.md",), ("keys.md", "light.md")], ids=str
)
def test_the_commands_in_the_docs_run(desk, capsys, pages):
    """The demo, the studio, Ray and users' own models have tests of their own."""
    lines = [line for page in pages for line in lines_of(page) if not {"demo", "studio", "--workers"} & set(line)]
    for line in lines:
        quick = {
            "preview": ["--size=32x32"],
            "keys": ["--size=32x32"],
            "look": ["--steps=1"],
            "render": ["--steps=1"],
            "compare": ["--steps=1", "--frames=0-1"],
        }
        assert main(line + quick.get(line[0], [])) == 0, capsys.readouterr().err
        if line[0] == "keys":
            folder = Path(line[-1])
            shutil.copy(min(folder.glob("guides/clay/*.png")), folder)
        assert line[0] in ("info", "keys") or all(
            Path(path).exists() for path in capsys.readouterr().out.splitlines()[-1:]
        )
    assert lines


def test_the_python_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = blocks("reference.md", "python")
    exec(code, {})
    with av.open("walk.mp4") as container:
        assert len(list(container.decode(video=0))) == 4
