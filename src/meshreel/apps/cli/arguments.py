"""The commands' arguments. This imports nothing heavy, so that `--help` answers at once."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from meshreel.config.kinds import SWITCH
from meshreel.config.options import DEFAULT_EMBEDDER, DELIVERY, FARM, FRAMES, LOOK, MODEL, OUTPUT, SHOT, Settings

_TITLES = {
    SHOT: "the shot",
    OUTPUT: "the video",
    MODEL: "the model",
    LOOK: "the look",
    FRAMES: "the frames",
    DELIVERY: "passes, sound and the lens",
    FARM: "many GPUs",
}
_EXAMPLES = """examples:
  meshreel demo
  meshreel render example:turntable "blue marble" --model pocket
  meshreel render fox.glb "a red fox in snow" --clip Run -o fox.mp4"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"meshreel {version('meshreel')}")
        parser.exit()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="meshreel",
        description="Turn an animated 3D scene and a prompt into a video.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, output: str | None, groups: Sequence[str] = ()) -> argparse.ArgumentParser:
        sub: argparse.ArgumentParser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(command=name)
        if name not in ("demo", "studio", "addon"):
            sub.add_argument(
                "scene",
                metavar="SCENE",
                help="a 3D file, a sequence like 'a_####.obj', a .toml project, or an example such as example:yard",
            )
            sub.add_argument(
                "--clip",
                action="append",
                default=[],
                metavar="NAME",
                help="a clip of the file, or a file with an animation for its bones; may repeat",
            )
            sub.add_argument(
                "--hide", action="append", default=[], metavar="NAME", help="leave out an object or a group; may repeat"
            )
            sub.add_argument(
                "--show",
                action="append",
                default=[],
                metavar="NAME",
                help="draw what --hide, or a name such as Head_LOD1 or UCX_Head, leaves out; may repeat",
            )
            sub.add_argument(
                "--up", metavar="AXIS", help="z stands up a scene that lies on its back; y leaves it as it is"
            )
        if output:
            sub.add_argument("-o", "--output", metavar="PATH", help=output)
        for group in groups:
            _add_settings(sub, group)
        return sub

    video = "an .mp4, .webm, .mov or .gif, a.####.exr, a.####.png, or a folder that ends in / (default: {}.mp4)"
    saved = "a saved look, or NAME=FILE for one object; may repeat. Other objects get theirs from the prompt"
    command("demo", "render two examples offline, from a prompt and from keys", video.format("meshreel-demo"))
    render = command(
        "render", "make a video from a prompt, a saved look or painted keys", video.format("SCENE"), list(_TITLES)
    )
    render.add_argument("prompt", nargs="?", metavar="PROMPT", help="what the video shows (default: the look's)")
    render.add_argument("--look", action="append", metavar="FILE", help=saved)
    render.add_argument("--save-look", metavar="FILE", help="also keep the look that is made, as a .look file")
    keys = command(
        "keys",
        "pick the frames to paint, and write their guides",
        "the folder for your paintings (default: SCENE-keys)",
        [SHOT, OUTPUT, MODEL, FRAMES],
    )
    keys.add_argument("--count", metavar="N", help="how many (default: the fewest that cover the shot)")
    keys.add_argument(
        "--look", action="append", metavar="FILE", help="also write its render, to paint over; may repeat"
    )
    compare = command(
        "compare",
        "play the methods side by side with their metrics, or the values of one option, as in --consistency 0.3,0.7,1",
        "a folder for index.html and report.json (default: SCENE-report)",
        [SHOT, OUTPUT, MODEL, LOOK, FRAMES],
    )
    compare.add_argument("prompt", nargs="?", metavar="PROMPT", help="what the videos show (default: the look's)")
    compare.add_argument("--look", action="append", metavar="FILE", help=saved)
    compare.add_argument(
        "--embedder",
        default=DEFAULT_EMBEDDER,
        metavar="NAME",
        help="measures frame consistency: a CLIP or DINOv2 model such as facebook/dinov2-small (default: %(default)s)",
    )
    look = command("look", "make a look and a picture of it", "a .look file (default: SCENE.look)", [SHOT, MODEL, LOOK])
    _add_settings(look, OUTPUT, leaving_out="frames")
    look.add_argument("prompt", nargs="?", metavar="PROMPT", help="what the objects look like")
    look.add_argument("--candidates", metavar="N", help="make several with consecutive seeds, and one sheet of them")
    look.add_argument(
        "--look", action="append", metavar="FILE", help="a saved look for --extend or --texture to change"
    )
    look.add_argument("--extend", nargs="?", const=True, metavar="FILE", help="add views for this shot to a saved look")
    export = command(
        "export", "write the textured, animated asset", "a .glb, or a .png of the texture (default: SCENE-textured.glb)"
    )
    export.add_argument("--look", action="append", metavar="FILE", help="a saved look; may repeat")
    export.add_argument(
        "--uvs", default="atlas", metavar="WHICH", help="atlas (default), or own: the mesh's, where they do not overlap"
    )
    command(
        "preview", "render the shot in clay, without a model", video.format("SCENE-preview"), [SHOT, OUTPUT, DELIVERY]
    )
    info = command("info", "list the clips, cameras and objects of a scene, or describe a .look file", None)
    info.add_argument("--json", action="store_true", help="print JSON")
    studio = command("studio", "work in the browser", None, [MODEL])
    studio.add_argument("--port", metavar="N", help="(default: the first free one from 7860)")
    studio.add_argument(
        "--host", default="127.0.0.1", help="another address needs MESHREEL_PASSWORD (default: %(default)s)"
    )
    studio.add_argument(
        "--folder", default="meshreel-studio", help="for uploads, looks and takes (default: %(default)s)"
    )
    command("addon", "build the extension for Blender", "a .zip (default: meshreel-blender.zip)")

    if arguments and arguments[0] in commands.choices:
        # Only this way may an optional prompt follow an option.
        chosen: argparse.ArgumentParser = commands.choices[arguments[0]]
        return chosen.parse_intermixed_args(_with_light_joined(arguments[1:]))
    return parser.parse_args(arguments or ["--help"])


def _with_light_joined(arguments: Sequence[str]) -> list[str]:
    """argparse would take the -60,35 of `--light -60,35` for an option."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-1:] == ["--light"] and "," in argument:
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _add_settings(parser: argparse.ArgumentParser, group: str, leaving_out: str = "") -> None:
    section = parser.add_argument_group(_TITLES[group])
    for option in fields(Settings):
        if option.metadata["group"] == group and option.name != leaving_out:
            text = option.metadata["help"] + ("" if option.default is None else f" (default: {option.default})")
            flag, kind = f"--{option.name.replace('_', '-')}", option.metadata["kind"]
            if kind is SWITCH:
                section.add_argument(flag, action="store_true", default=None, help=text)
            else:
                action = "append" if kind.repeats else "store"
                section.add_argument(flag, action=action, metavar=option.metadata["metavar"], help=text)


def settings_in(arguments: argparse.Namespace) -> dict[str, Any]:
    return {option.name: getattr(arguments, option.name) for option in fields(Settings) if option.name in arguments}
