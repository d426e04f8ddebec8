"""The paper's settings, and how an evaluation differs from them. Does not import torch."""

from emospace_server.core.config import RenderConfig

PAPER_MODEL, PAPER_SIZE, PAPER_STEPS, PAPER_SCENE_COUNT = "flux-dev", (512, 512), 30, 25


def list_paper_differences(config: RenderConfig, model_id: str, scene_count: int) -> list[str]:
    """Return each setting that differs from the command in docs/paper.md.

    Args:
        config: The options of the full method.
        model_id: The id of its loaded model.
        scene_count: The number of scenes.
    """
    model_kind = model_id.split(":")[0].split("+")[0]
    steering = "pocket's own" if model_kind == "pocket" else "untrained"
    differences = {
        f"the model is {model_kind}, not {PAPER_MODEL}": model_kind != PAPER_MODEL,
        f"the steering is {steering} (no --steering)": not config.steering,
        "the emotion space is the bundled one (no --space)": not config.space,
        "the equations have our changes (no --paper)": not config.paper,
        "no language model refines the prompts (no --refine openai)": config.refine != "openai",
        "the pictures are not 512×512 (no --size 512x512)": config.size != PAPER_SIZE,
        f"the step count is not the paper's (no --steps {PAPER_STEPS})": config.steps != PAPER_STEPS,
        "--guidance is set": config.guidance is not None,
        "LoRAs are loaded": config.loras,
        f"there are {scene_count} scenes, not {PAPER_SCENE_COUNT}": scene_count != PAPER_SCENE_COUNT,
    }
    return [text for text, is_different in differences.items() if is_different]
