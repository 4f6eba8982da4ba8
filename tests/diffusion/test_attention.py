import pytest
import torch

from meshreel.diffusion.attention import Correspondence, Injector, LayerFeatures, Recorder

HALVES, HEADS, TOKENS, SOURCE_TOKENS, WIDTH = 2, 2, 5, 7, 4


@pytest.mark.parametrize("alpha", [0, 0.7, 1])
def test_injection_equals_the_equation_written_out(alpha):
    torch.manual_seed(0)
    picks = [(0, 2), (0, 2), (), (1,), (0, 2)]
    sources = {view: {3: LayerFeatures(*torch.randn(3, HALVES, HEADS, SOURCE_TOKENS, WIDTH))} for view in range(3)}
    query, key, value = torch.randn(3, HALVES, len(picks), HEADS, TOKENS, WIDTH)
    tokens = [torch.randint(SOURCE_TOKENS, (TOKENS, len(own))) for own in picks]
    seen = [torch.rand(TOKENS, len(own)) < 0.5 for own in picks]
    maps = [
        {TOKENS: Correspondence(t + SOURCE_TOKENS * torch.arange(t.shape[1]), s / s.sum(1, keepdim=True).clamp(min=1))}
        for t, s in zip(tokens, seen, strict=True)
    ]
    result = Injector(sources, picks, maps, alpha)(3, *(part.flatten(0, 1) for part in (query, key, value)))

    for half in range(HALVES):
        for picture, own in enumerate(picks):
            features = [sources[view][3] for view in own]
            keys = torch.cat([key[half, picture], *(f.key[half] for f in features)], dim=1)
            values = torch.cat([value[half, picture], *(f.value[half] for f in features)], dim=1)
            expected = (query[half, picture] @ keys.mT / WIDTH**0.5).softmax(-1) @ values
            for token in range(TOKENS):
                found = [
                    f.output[half, :, tokens[picture][token, k]]
                    for k, f in enumerate(features)
                    if seen[picture][token, k]
                ]
                if found:
                    expected[:, token] += alpha * (sum(found) / len(found) - expected[:, token])
            torch.testing.assert_close(result[half * len(picks) + picture], expected)


def test_only_the_decoders_self_attention_is_recorded_and_a_picture_injected_into_itself_is_unchanged(tiny):
    torch.manual_seed(0)
    conditioning = tiny.condition(tiny.embed(["", "a"])[:, None], torch.rand(1, 1, 18, 26), 5, 1)
    latents, step, recorder = torch.randn(1, 3, 9, 13), tiny.schedule(4)[1], Recorder()
    alone = tiny.predict(latents, step, conditioning, recorder)
    assert tiny.level_sizes((26, 18)) == [(13, 9), (7, 5), (4, 3)]
    assert [layer.key.shape[2] for layer in recorder.features[0].values()] == [35, 35, 117, 117]
    maps = {count: Correspondence(torch.arange(count)[:, None], torch.ones(count, 1)) for count in (35, 117)}
    again = tiny.predict(latents, step, conditioning, Injector({0: recorder.features[0]}, [(0,)], [maps], 0.7))
    torch.testing.assert_close(again.noise, alone.noise, atol=1e-4, rtol=0)
