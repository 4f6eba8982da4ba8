"""Which words of a prompt describe the place. A model that never reads the subject's name draws no second one."""

import re
from typing import NamedTuple

# For a prompt that names no place.
NOWHERE = "plain white studio backdrop"
_LOCATIVES = (
    "in on at inside within into under underneath beneath below over above through across along among amid amidst "
    "near beside by against before behind around during outside atop upon down"
)
_PLACES = (
    "snow ice desert dune sand beach shore coast sea ocean lake river pond swamp marsh underwater reef island forest "
    "wood woodland jungle tree grass grassland meadow field prairie savanna savannah steppe tundra glacier mountain "
    "hill valley canyon cliff cave volcano garden park farm countryside landscape scenery wasteland city cityscape "
    "town village street alley road square market courtyard yard castle temple ruin dungeon arena battlefield room "
    "hall kitchen office factory lab laboratory stage studio background backdrop sky cloud space nebula star moon "
    "night day dawn dusk twilight sunrise sunset noon morning evening winter spring summer autumn "
    "rain fog mist storm blizzard"
)
# Places whose names are also what subjects are made of, or are.
_AMBIGUOUS = "ice sand wood tree star moon square spring cloud castle temple"
_STYLES = (
    "style painting drawing sketch illustration render rendering photo photograph photography art artwork anime manga "
    "cartoon comic watercolor watercolour gouache pastel claymation cinematic photorealistic realistic stylized "
    "stylised lighting light lit sunlight moonlight daylight hour detailed masterpiece quality 4k 8k film monochrome"
)
_STYLE_QUALIFIERS = "a an oil ink pencil digital concept pixel 3d raw best high highly ultra soft dramatic"
# What a subject is "in" or "on" without that being a place.
_WORN = (
    "armor armour dress suit coat jacket shirt robe cloak cape uniform costume outfit clothe clothing gown kimono hat "
    "helmet hood mask boot shoe jean sweater hoodie spacesuit horse horseback bike bicycle motorcycle skateboard "
    "his her its their hand head back face foot feet leg chest it him them"
)
_FINISHES = (
    "red orange yellow green blue purple pink white black brown grey gray gold silver bronze brass chrome steel "
    "marble porcelain leather silk stripe spot flame motion profile action pose"
)
_EMPHASIS = re.compile(r":\s*[+-]?[\d.]+\s*(?=\))|\\?[()\[\]]")
_BOUNDARY = re.compile(
    rf"[,;.]\s|[,;]|\bBREAK\b|(?<![\w-])(?=(?:{_LOCATIVES.replace(' ', '|')}|with|and an?|\w+ing (?:an?|the))\s)",
    re.IGNORECASE,
)


class Wording(NamedTuple):
    place: str  # with the style
    subject: str  # what must stay out of it


def split_prompt(prompt: str) -> Wording:
    """The first phrase that is more than a style is the subject.

    Of the others, those count that say where, or that end in a place or a style, unless they name the subject again.
    """
    pieces = _BOUNDARY.split(" ".join(_EMPHASIS.sub("", prompt).split()))
    phrases = [phrase for piece in pieces if (phrase := piece.strip(" ."))]
    subject = next((phrase for phrase in phrases if not _is_style(phrase) and not _starts_with_locative(phrase)), "")
    words = [word for word in subject.split() if word.lower() not in ("a", "an", "the", "of")]
    # "A watercolour of a snow leopard" still has a style and a place.
    own_styles = [word for word in words if _ends_in(word, _STYLES) and not _ends_in(word, "light lit")]
    own_places = [word for word in words if _ends_in(word, _PLACES) and not _ends_in(word, _AMBIGUOUS)]
    words = [word for word in words if word not in own_styles + own_places]
    noun = words[-1].lower() if words else ""
    others = [p for p in phrases if p != subject and not any(_ends_in(word, noun) for word in p.split())]
    styles = [phrase for phrase in others if _ends_in(phrase, _STYLES)]
    places = [phrase for phrase in others if phrase not in styles and _is_place(phrase)]
    return Wording(", ".join([*(places or own_places or [NOWHERE]), *styles, *own_styles]), " ".join(words))


def _is_style(phrase: str) -> bool:
    return all(_ends_in(word, f"{_STYLES} {_STYLE_QUALIFIERS}") for word in phrase.split())


def _is_place(phrase: str) -> bool:
    if not _starts_with_locative(phrase):
        return _ends_in(phrase, _PLACES) and not _ends_in(phrase, "ice wood")
    is_worn = any(_ends_in(word, _WORN) for word in phrase.split())
    return _ends_in(phrase, _PLACES) or not (is_worn or _ends_in(phrase, _FINISHES))


def _starts_with_locative(phrase: str) -> bool:
    return phrase.split(maxsplit=1)[0].lower() in _LOCATIVES.split()


def _ends_in(phrase: str, vocabulary: str) -> bool:
    """Or in the plural of one of its words."""
    last = phrase.rsplit(maxsplit=1)[-1].lower()
    return not {last, last.removesuffix("s"), last.removesuffix("es")}.isdisjoint(vocabulary.split())
