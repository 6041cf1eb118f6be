"""Models that say what they are told to, under the test daemon `harness.SCRIPTED_ANELMD`."""

import json
import shutil

from harness import MODELS
from tiny import edit_json

CONTEXT = 16384
TEMPLATES = MODELS.parent / "tool_templates"
QWEN = ["<tool_call>", "</tool_call>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
# Each family's template, its markers that show as text, and its special ones.
FAMILIES = {
    "qwen3": ("tagged", [*QWEN, "<|fim_pad|>", "<think>", "</think>"], []),
    "qwen2": ("tagged", [*QWEN, "<|fim_pad|>"], []),
    "llama3": ("bare", [], ["<|python_tag|>"]),
    "mistral": ("listed", [], ["[TOOL_CALLS]"]),
}


def scripted_model(folder, rules, family="qwen3", reply_header="<|im_start|>assistant\n"):
    """Writes a model into `folder`, and returns that.

    Each rule is {"when": text, "say": text}, with an optional "token_ms" to slow it down. The model
    follows the one whose `when` ends latest in the prompt; an empty one matches any. It says `say`,
    in which a marker's spelling is its token, and ends. Raw text must end with the `when`.
    Under the plain daemon, the same model writes noise.
    """
    template, markers, special = FAMILIES[family]
    shutil.copytree(MODELS / "qwen2", folder, dirs_exist_ok=True)
    edit_json(folder / "config.json", max_position_embeddings=CONTEXT)
    (folder / "generation_config.json").write_text("{}")
    shutil.copy(TEMPLATES / f"{template}.jinja", folder / "chat_template.jinja")
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    for spelling in markers + special:
        last = added[-1]
        added.append(
            last | {"id": last["id"] + 1, "content": spelling, "special": spelling in special}
        )
    edit_json(folder / "tokenizer.json", added_tokens=added)
    (folder / "script.json").write_text(json.dumps({"reply_header": reply_header, "rules": rules}))
    return folder


def tagged_call(name, **arguments):
    """A call as the Qwen families write it."""
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"
