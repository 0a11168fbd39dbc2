"""A prompt set is a YAML file of `name: text` lines."""

from pathlib import Path

import yaml

from parl import paths
from parl.errors import UserError
from parl.files import read_text

NONE = "none"
MAX_PROMPTS = 200


def load_prompts(spec: str = "default") -> dict[str, str]:
    """Name -> text, from a file or a bundled set (`default`, `paper`). `none` is always there, and first."""
    path = paths.PROMPT_SETS / f"{spec}.yaml" if spec in ("default", "paper") else Path(spec)
    try:
        # Nodes, not values: `yes: 1.10` stays text, and a repeated name is seen.
        document = yaml.compose(read_text(path).replace("\xa0", " "), yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path} is not valid YAML. Put a text that holds a colon in quotes. Cause: {cause}") from error
    if not isinstance(document, yaml.MappingNode):
        raise UserError(f"{path} holds no prompts. Write one a line, such as `ask: Ask me a question.`")
    prompts: dict[str, str] = {}
    for name, text in document.value:
        where = f"{path}, line {name.start_mark.line + 1}"
        if not isinstance(name.value, str) or not isinstance(text.value, str) or not text.value.strip():
            raise UserError(f"{where}: a prompt is a name, a colon and one text.")
        if name.value in prompts or text.value.strip() in prompts.values():
            raise UserError(
                f"{where}: '{name.value}' repeats an earlier prompt's name or text. Make each one different."
            )
        prompts[name.value] = text.value.strip()
    prompts = {NONE: "Just reply as usual."} | prompts
    if not 2 <= len(prompts) <= MAX_PROMPTS:
        raise UserError(f"{path} must give 2 to {MAX_PROMPTS} prompts, counting `none`; it gives {len(prompts)}.")
    return prompts


def text_to_send(prompts: dict[str, str], name: str) -> str:
    return "" if name == NONE else prompts[name]
