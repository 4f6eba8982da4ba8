from dataclasses import fields

from meshreel.config.keywords import RenderOptions
from meshreel.config.options import Settings


def test_the_typed_keywords_are_the_settings():
    """`model` is a parameter of its own, as it may also be a loaded model."""
    assert RenderOptions.__optional_keys__ == {field.name for field in fields(Settings)} - {"model"}
