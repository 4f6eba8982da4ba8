"""meshreel's loop, with its additions off, against diffusers' pipeline: as an epsilon model and as a v model."""

import torch

from benchmarks.peer import load_pipeline, load_unet_model, our_picture, parity_inputs, their_picture

# In half precision the two round differently, since meshreel keeps latents in float32 between steps.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 0.05, torch.bfloat16: 0.2}
PREDICTIONS = ("epsilon", "v_prediction")


def run(name: str, device: str | None, steps: int, side: int | None) -> bool:
    """One after the other, since two of SDXL do not fit in memory."""
    model, ours, errors = load_unet_model(name, device), {}, []
    side, target, dtype = side or model.native_size, model.device, model.dtype
    inputs = parity_inputs(model, (side, side))
    for prediction in PREDICTIONS:
        model.scheduler.register_to_config(prediction_type=prediction)
        ours[prediction] = our_picture(model, inputs, steps)
    del model
    pipeline = load_pipeline(name, target, dtype)
    for prediction in PREDICTIONS:
        pipeline.scheduler.register_to_config(prediction_type=prediction)
        theirs = their_picture(pipeline, inputs, steps)
        errors.append(float((ours[prediction] - theirs).abs().max()))
        print(f"{prediction}, {side} px, {steps} steps, {dtype}: largest difference {errors[-1]:.1e}")
        print(f"  (the picture's own standard deviation is {theirs.std():.2f})", flush=True)
    return max(errors) <= TOLERANCE[dtype]
