"""The pocket model's language. Its text encoder learns to turn a prompt into a code that the U-Net was trained on."""

import json
import string

import torch
import torch.nn.functional as F
from numpy.random import Generator
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import Tensor
from transformers import CLIPTokenizer

from training.backgrounds import BACKGROUNDS, STUDIO
from training.materials import COLOURS, MATERIALS
from training.networks import TEXT_WIDTH, TOKEN_WINDOW

# The words for each value of each part of a label. A label's part is -1 where the prompt leaves it open.
WORDS: dict[str, list[tuple[str, ...]]] = {
    "materials": [material.words for material in MATERIALS],
    "colours": [(word,) for word in COLOURS],
    "backgrounds": [(background.word,) for background in BACKGROUNDS],
}
_FILLERS = "a an the of in on at with and made from , . fox man robot knight figure statue flag cloth vase"
FILLERS = _FILLERS.split()


def new_tokenizer() -> CLIPTokenizer:
    """One token for each word that the model knows. Other words fall apart into pieces that it learns to ignore."""
    known = [word for part in WORDS.values() for words in part for word in words] + FILLERS
    learner = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    learner.train_from_iterator(known, trainers.BpeTrainer(end_of_word_suffix="</w>", show_progress=False))
    merges = [tuple(pair) for pair in json.loads(learner.to_str())["model"]["merges"]]
    letters = [letter + end for letter in sorted(pre_tokenizers.ByteLevel.alphabet()) for end in ("", "</w>")]
    tokens = dict.fromkeys([*letters, *map("".join, merges), "<|startoftext|>", "<|endoftext|>"])
    return CLIPTokenizer(vocab={t: i for i, t in enumerate(tokens)}, merges=merges, model_max_length=TOKEN_WINDOW)


def codes(labels: Tensor, ended: Tensor) -> Tensor:  # [B, 3], [B, L] -> [B, L, TEXT_WIDTH]
    """The encoder is causal, so only tokens from the prompt's end on can carry its label. Earlier ones say so."""
    slots = torch.where(ended[..., None], labels[:, None] + 2, 0).unbind(2)
    code = torch.cat([F.one_hot(slot, len(part) + 2) for slot, part in zip(slots, WORDS.values(), strict=True)], dim=2)
    return 3.0 * F.pad(code, (0, TEXT_WIDTH - code.shape[2]))


def random_prompt(rng: Generator) -> tuple[str, list[int]]:
    """A prompt and its label. The first material named counts, as in "zebra stripes"."""
    label = [int(rng.integers(len(part))) if rng.random() < 0.7 else -1 for part in WORDS.values()]
    words = [str(rng.choice(part[value])) for part, value in zip(WORDS.values(), label, strict=True) if value >= 0]
    if label[0] >= 0 and rng.random() < 0.2:
        words[0] += " " + str(rng.choice(["stripes", "spots", "fur", "metal", "stone", "rock"]))
    words += [_filler(rng) for _ in range(rng.integers(rng.choice([3, 8, 20])))]
    if label[2] < 0 and max(label) >= 0:
        label[2] = STUDIO
    return " ".join(rng.permutation(words)) if words else "", label


def _filler(rng: Generator) -> str:
    if rng.random() < 0.5:
        return str(rng.choice(FILLERS))
    if rng.random() < 0.4:  # the start of a known word, which brings up the tokenizer's partial merges
        return MATERIALS[rng.integers(len(MATERIALS))].words[0][: rng.integers(1, 5)] + str(rng.choice(list("aiuy")))
    letters = string.ascii_lowercase + ("aeiou" if rng.random() < 0.9 else string.digits + string.punctuation + "éüж猫")
    return "".join(rng.choice(list(letters), rng.integers(2, 7)))
