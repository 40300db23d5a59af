"""``onnxray config``."""

import json

from .._extras import import_with_extra
from .._validate import start
from .._validate.request import Recipe
from . import model_flags
from .parser import Parser
from .work import working


def main(arguments: list[str]) -> int:
    parser = Parser(
        "config",
        "Shows a Hugging Face model's configuration with every default filled in.",
        "onnxray config -m distilbert/distilgpt2 --task",
        "-m ID",
    )
    model_flags.add_model_flags(parser, required=True)
    parser.add_switch("-t", "--task", help="show its task too")
    parser.add_switch("-c", "--cached", help="ask the hub only if the config is not cached")
    given = parser.parse_args(arguments)
    recipe = Recipe(
        model_id=given.mid,
        subfolder=given.subfolder,
        trust_remote_code=bool(given.trust_remote_code),
        prefer_cache=bool(given.cached),
        model_options=model_flags.settings(given.mop, "--mop"),
    )
    with working("reading the config", given.verbose):
        library = start.open_model(recipe)
        config = import_with_extra("_validate.model_under_test", "config").configured(library)
        task = {"task": library.infer_task()} if given.task else {}
    settings = config if isinstance(config, dict) else config.to_dict()
    if given.mop and (attention := getattr(config, "_attn_implementation", None)):
        settings["attn_implementation"] = attention
    # Strict JSON has no word for infinity, which some configs hold.
    settings = json.loads(json.dumps(settings, default=str), parse_constant=str)
    shown = {"format": 1, "config": settings, **task} if given.json else settings
    print(json.dumps(shown, indent=2, sort_keys=True))
    if task and not given.json:
        print(f"task: {task['task']}")
    return 0
