"""Prompts as they are pasted from A1111, Forge and ComfyUI."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meshreel import MeshreelError
from meshreel.config.prompt_syntax import check_syntax, split_loras


@pytest.mark.parametrize(
    ("prompt", "text", "loras"),
    [
        ("a fox <lora:ink:0.7>", "a fox", [("ink", 0.7)]),
        ("<lora:ink wash>a fox<lyco:Oil_v1.5:-0,3>", "a fox", [("ink wash", 1), ("Oil_v1.5", -0.3)]),
        ("(a fox:1.2) <lora:styles/ink: .5:0.5>", "(a fox:1.2)", [("styles/ink", 0.5)]),
        ("a <LoRA:C:\\loras\\ink.safetensors:2>", "a", [("C:\\loras\\ink.safetensors", 2)]),
        (" a < b > c ", " a < b > c ", []),
    ],
)
def test_lora_tags_leave_the_prompt(prompt, text, loras):
    assert split_loras(prompt) == (text, tuple(loras))


@pytest.mark.parametrize("tag", ["ink:0.7:0.2", "ink:te=0.5", "ink:1:lbw=OUTD", "ink:nan", ":0.5"])
def test_a_lora_tag_that_asks_for_more_than_one_weight_is_refused(tag):
    with pytest.raises(MeshreelError, match=f"`<lora:{tag}>` is not a LoRA's name with one weight"):
        split_loras(f"a fox <lora:{tag}>")


@pytest.mark.parametrize(
    ("syntax", "name"),
    [
        ("[fox:wolf:0.5]", "prompt editing"),
        ("[snow:0.5]", "prompt editing"),
        ("[snow::12]", "prompt editing"),
        ("[(red:1.2) fox:[grey] wolf: .3 ]", "prompt editing"),
        ("[fox|wolf]", "alternating words"),
        ("[(fox:1.2)|]", "alternating words"),
        ("AND", "composable diffusion"),
        ("<hypernet:anime:1>", "hypernetwork"),
        ("<segment:face>", "extension's tag"),
        ("<lora:ink:1>", "a LoRA"),
        ("embedding:EasyNegative", "textual inversion"),
        ("ADDCOL", "Regional Prompter"),
        ("{red|blue}", "random choice"),
        ("__colours/warm__", "wildcard"),
    ],
)
def test_what_meshreel_cannot_do_is_quoted_and_named(syntax, name):
    with pytest.raises(MeshreelError, match=name) as caught:
        check_syntax(f"a (big {syntax}), in snow")
    assert str(caught.value).startswith(f"`{syntax}` is ")
    assert str(caught.value).count("\n") == 1


@pytest.mark.parametrize(
    "prompt",
    [
        "a [faint] (red:1.2) fox BREAK snow and SAND, 16:9 <3",
        "[a (red:1.2)] [(a|b)] [note: red] fox | wolf {masterpiece}",
        "\\[a|b\\] \\[at 5:30\\] [open:0.5",
        "embedding: a gem, score_9, >__<, ^__^",
    ],
)
def test_words_and_weights_pass(prompt):
    check_syntax(prompt)
    assert split_loras(prompt) == (prompt, ())


@given(st.text("ab ,:|0.5", max_size=8), st.text("ab ,()", max_size=8))
def test_only_the_brackets_make_it_syntax(inner, around):
    check_syntax(f"{around}{inner}|{around}")
    with pytest.raises(MeshreelError, match="alternating"):
        check_syntax(f"{around}[{inner}|]{around}")


def test_break_starts_a_new_chunk_and_a_weight_carries_across_it(tiny):
    first, second = tiny.embed(["a (b:1.5)", "(c:1.5) d"]).states
    broken, short = tiny.embed(["a (b BREAK c:1.5) d BREAK", "a (b:1.5)"]).states
    torch.testing.assert_close(broken, torch.cat([first, second]))
    torch.testing.assert_close(short, torch.cat([first, tiny.embed([""]).states[0]]))
    assert tiny.embed(["a break BREAKS"]).states.shape[1] == tiny.text.window


def test_the_text_encoder_takes_any_prompt_that_a_saved_look_may_hold(tiny):
    assert tiny.embed(["[a|b] AND [a:b:0.5] <lora:ink:1>"]).states.isfinite().all()
