"""meshreel's loop, with its additions off, against diffusers' pipeline: as an epsilon model and as a v model."""

import torch

import meshreel
from benchmarks.peer import load_pipeline, our_picture, parity_inputs, their_picture

# In half precision the two round differently, since meshreel keeps latents in float32 between steps.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 0.05}


def run(name: str, device: str | None, steps: int) -> bool:
    model = meshreel.load_model(name, device=device)
    pipeline, inputs = load_pipeline(name, model.device), parity_inputs(model, (model.native_size, model.native_size))
    errors = []
    for prediction in ("epsilon", "v_prediction"):
        for scheduler in (model.scheduler, pipeline.scheduler):
            scheduler.register_to_config(prediction_type=prediction)
        theirs = their_picture(pipeline, inputs, steps)
        errors.append(float((our_picture(model, inputs, steps) - theirs).abs().max()))
        print(
            f"{prediction}, {model.native_size} px, {steps} steps, {model.dtype}: largest difference {errors[-1]:.1e}"
        )
        print(f"  (the picture's own standard deviation is {theirs.std():.2f})", flush=True)
    return max(errors) <= TOLERANCE[model.dtype]
