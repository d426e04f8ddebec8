"""The options that a model id records, as in "flux-dev:c6d8fa5766f54577+steps:20+forecast"."""

SAMPLING_TAGS = ("steps", "guidance", "size")  # each has its option's name and value
FAST_TAGS = {"forecast", "fp8mm"}  # what --fast enables


def explain_option_changes(stored_id: str, current_id: str) -> str:
    """Return a sentence that names the options with which the model `stored_id` differs from `current_id`.

    Returns:
        The sentence with a leading space, or "" if they are different kinds of model or no option differs.
    """
    (stored_kind, stored), (current_kind, current) = _parse_model_id(stored_id), _parse_model_id(current_id)
    options = [
        f"with --{name} {stored[name]}" if name in stored else f"with the family's default --{name}"
        for name in SAMPLING_TAGS
        if stored.get(name) != current.get(name)
    ]
    if (was_fast := bool(FAST_TAGS & stored.keys())) != bool(FAST_TAGS & current.keys()):
        options.append("with --fast" if was_fast else "without --fast")
    if "fp8" in current and "fp8" not in stored and not was_fast:
        options.append("with --exact")
    return f" Remake it {' and '.join(options)}." if options and stored_kind == current_kind else ""


def _parse_model_id(model_id: str) -> tuple[str, dict[str, str]]:
    (kind, _, _), *tags = (part.partition(":") for part in model_id.split("+"))
    return kind, {name: value for name, _, value in tags}
