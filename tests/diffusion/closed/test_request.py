from dataclasses import fields, replace

from tests.diffusion.closed.samples import a_request, noise


def test_a_digest_follows_every_field_and_nothing_else():
    request = a_request()
    others = {
        "prompt": "a blue fox",
        "negative": "blur",
        "seed": 8,
        "image": request.depth,
        "strength": 0.5,
        "depth": request.normal,
        "normal": request.image,
        "mask": 255 - request.mask,
        "references": (noise(9, 4, 4, 3),),
        "steps": 3,
        "depth_strength": 0.5,
    }
    assert others.keys() == {field.name for field in fields(request)}
    digests = {replace(request, **{name: value}).digest() for name, value in others.items()}
    assert len(digests | {request.digest()}) == len(others) + 1
    assert replace(request, image=request.image.copy(order="F")).digest() == request.digest()
