"""Compares the text library with transformers on files that are not ours to ship."""

import json
import os
import random
import subprocess
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import pytest

transformers = pytest.importorskip("transformers", minversion="5")
jinja2 = pytest.importorskip("jinja2")
chat_utils = pytest.importorskip("transformers.utils.chat_template_utils")
hub = pytest.importorskip("huggingface_hub")

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(REPOSITORY / "tools" / "fixtures"))
cases = __import__("text_cases")
fixtures = __import__("text_fixtures")

DRIVER = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build")) / "tests/bin/text_driver"
SAMPLES = os.environ.get("ANELM_MODEL_SAMPLES")
TEMPLATES = sorted(Path(SAMPLES).glob("templates/*.jinja")) if SAMPLES else []
NOW = 1_900_000_000


@pytest.fixture(autouse=True)
def frozen_clock(monkeypatch):
    class Frozen(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(NOW, tz)

    monkeypatch.setattr(chat_utils, "datetime", Frozen)


def drive(**request):
    request.update(unix_time=NOW, chats=[asdict(chat) for chat in cases.CHATS.values()])
    done = subprocess.run([DRIVER], input=json.dumps(request).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def render(tokenizer, template, chat, *, deepseek):
    arguments = cases.for_transformers(chat, arguments_as_text=deepseek)
    silent = [m for m in arguments["conversation"] if "tool_calls" in m and not m["content"]]
    if not (deepseek and silent):
        return tokenizer.apply_chat_template(**arguments, chat_template=template, tokenize=False)
    # This template prints calls only beside null content, which apply_chat_template drops
    # before it calls the function below.
    for message in silent:
        message["content"] = None
    conversations = [arguments.pop("conversation")]
    texts, _ = chat_utils.render_jinja_template(
        conversations, chat_template=template, **arguments, **tokenizer.special_tokens_map
    )
    return texts[0]


@pytest.mark.skipif(not SAMPLES, reason="ANELM_MODEL_SAMPLES is not set")
@pytest.mark.parametrize("path", TEMPLATES, ids=[path.stem for path in TEMPLATES])
def test_a_published_template_renders_as_in_transformers(path):
    template = path.read_text()
    tokenizer = fixtures.load(fixtures.styles()["llama3"])
    answers = drive(template=template)["chats"]
    rendered = 0
    for (name, chat), answer in zip(cases.CHATS.items(), answers, strict=True):
        try:
            text = render(tokenizer, template, chat, deepseek="DeepSeek" in path.name)
        except jinja2.TemplateError as refusal:
            assert answer.get("reason") == "TEMPLATE_REJECTED", name
            assert str(refusal) in answer["message"], name
            continue
        assert answer.get("text") == text, (name, answer.get("message"))
        assert answer["ids"] == tokenizer(text, add_special_tokens=False)["input_ids"], name
        rendered += 1
    assert rendered > len(answers) // 2


def varied_texts():
    rng = random.Random(7)
    pieces = [
        *["the", "The", "n't", "'S", "1", "2024", "3.14", "\u0663", "_", "->", "{", "<|im_end|>"],
        *[" ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u3000", "\u200d", "\ufeff", "\x00"],
        *["\u00e9", "e\u0301", "\u65e5\u672c", "\u043c\u0438\u0440", "\U0001f408", "\U0010fffd"],
    ]
    mixed = ["".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(500)]
    sources = [path.read_text() for path in sorted((REPOSITORY / "daemon" / "text").glob("*.cc"))]
    long_runs = [" " * 20_000 + "a", "a" * 20_000, "1" * 20_000]
    return [*cases.TEXTS, *mixed, *sources, *long_runs, (REPOSITORY / "LICENSE").read_text()]


def test_smollm2_gives_the_ids_of_transformers():
    cached = hub.try_to_load_from_cache("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    if not isinstance(cached, str):
        pytest.skip("SmolLM2-135M-Instruct is not in the Hugging Face cache")
    folder = Path(cached).parent
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = varied_texts()
    answer = drive(
        tokenizer=Path(cached).read_text(),
        config=(folder / "tokenizer_config.json").read_text(),
        special_tokens=tokenizer.special_tokens_map,
        template=tokenizer.chat_template,
        texts=texts,
    )
    for text, result in zip(texts, answer["texts"], strict=True):
        ids = tokenizer(text)["input_ids"]
        assert result == {"ids": ids, "decoded": tokenizer.decode(ids)}, text[:200]
    for chat, result in zip(cases.CHATS.values(), answer["chats"], strict=True):
        arguments = cases.for_transformers(chat, arguments_as_text=False)
        assert result["ids"] == tokenizer.apply_chat_template(**arguments, return_dict=False)
