"""Tool calls in each family's format, played by the scripted daemon."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import MODELS
from replies import chat, message, tool
from scripted import scripted_model, tagged_call
from stubs import failure_of, reason_of

CITY = {"city": {"type": "string"}}
WEATHER = tool("weather", "The sky over a city.", properties=CITY, required=["city"])
DICE = tool(
    "dice",
    properties={"sides": {"type": "integer", "minimum": 4, "maximum": 8}},
    required=["sides"],
)
ODD = tool("pick", properties={"of": {"type": "array", "uniqueItems": True}}, required=["of"])
TOOLS = [WEATHER, DICE]
OSLO, SIX = ("weather", {"city": 'Oslo "}" 北'}), ("dice", {"sides": 6})
FAMILIES = ["qwen3", "qwen2", "llama3", "mistral"]
SAMPLES = os.environ.get("ANELM_MODEL_SAMPLES")


def written(family, *calls):
    if family.startswith("qwen"):
        return "\n".join(tagged_call(name, **arguments) for name, arguments in calls)
    key = "parameters" if family == "llama3" else "arguments"
    objects = [{"name": name, key: arguments} for name, arguments in calls]
    if family == "llama3":
        return json.dumps(objects[0], ensure_ascii=False)
    return "[TOOL_CALLS]" + json.dumps(objects, ensure_ascii=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_is_no_part_of_the_text(say, family):
    reply = say(written(family, OSLO), family, TOOLS)
    assert (reply.text, reply.called, reply.finish) == ("", [OSLO], "tool_calls")


@pytest.mark.parametrize("family", ["qwen3", "mistral"])
def test_several_calls_may_follow_some_text(say, family):
    text = "Let me see.\n" + written(family, OSLO, SIX)
    reply = say(text, family, TOOLS)
    assert (reply.text, reply.called) == ("Let me see.", [OSLO, SIX])
    assert len({call.id for call in reply.calls}) == 2
    assert say(text, family, TOOLS, tool_use={"single_call": True}).called == [OSLO]


def test_arguments_stream_as_they_are_written(generate, scripted_daemon, tmp_path):
    model = scripted_model(tmp_path, [{"when": "", "say": written("qwen3", OSLO), "token_ms": 5}])
    reply = generate(scripted_daemon, model, chat("Hi", tools=TOOLS), no_speculation=True)
    assert reply.called == [OSLO]
    assert reply.call_pieces > 2


@pytest.mark.parametrize(
    "start", ["<|python_tag|>{", ' {\n "type": "function", '], ids=["marked", "typed"]
)
def test_llama_has_other_ways_to_begin_a_call(say, start):
    assert say(start + written("llama3", SIX)[1:], "llama3", TOOLS).called == [SIX]


@pytest.mark.parametrize(
    "text", ['{"name": "Ann", "age": 3}', '{"name": "weathervane"}', "{", "Hi"]
)
def test_llama_json_that_names_no_tool_is_an_answer(say, text):
    reply = say(text, "llama3", TOOLS)
    assert (reply.text, reply.calls, reply.finish) == (text, [], "stop")


@pytest.mark.parametrize("family", FAMILIES)
def test_arguments_are_held_to_the_schema(say, family):
    # Forced off its script, the model might go on calling.
    text = written(family, ("dice", {"sides": 100}))
    [(name, arguments)] = say(text, family, TOOLS, tool_use={"single_call": True}).called
    assert name == "dice"
    assert arguments["sides"] in range(4, 9)


def test_a_name_is_one_of_the_tools(say):
    assert say(tagged_call("launch"), tools=[DICE]).called[0][0] == "dice"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_may_be_demanded_or_forbidden(say, family):
    required = say("No.", family, [DICE], tool_use={"choice": "TOOL_CHOICE_REQUIRED"})
    assert (required.text, required.called[0][0]) == ("", "dice")
    named = say(written(family, OSLO), family, TOOLS, tool_use={"name": "dice"})
    assert [name for name, _ in named.called] == ["dice"]
    none = say(written(family, SIX), family, TOOLS, tool_use={"choice": "TOOL_CHOICE_NONE"})
    assert none.calls == []
    assert "<tool_call>" not in none.text


def test_a_thought_may_come_before_a_demanded_call(say):
    thought = "<think>\nI could write <tool_call> here.\n</think>\n\n"
    reply = say(thought + written("qwen3", SIX), tools=TOOLS, tool_use={"name": "dice"})
    assert (reply.reasoning, reply.called) == ("I could write <tool_call> here.", [SIX])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constraint_leaves_room_for_a_call(say, family):
    constraint = {"json_schema": json.dumps({"properties": CITY, "type": "object"})}
    assert say(written(family, SIX), family, TOOLS, constraint=constraint).called == [SIX]
    answer = say('{"city": "Rome"}', family, TOOLS, constraint=constraint)
    assert (answer.text, answer.calls) == ('{"city": "Rome"}', [])


def test_an_odd_keyword_is_a_warning_and_the_other_tools_still_hold(say):
    pick = ("pick", {"of": [1, 1]})
    reply = say(written("qwen3", pick, ("dice", {"sides": 1})), tools=[ODD, DICE])
    assert reply.called[0] == pick
    assert reply.called[1][1]["sides"] in range(4, 9)
    [warning] = reply.result.warnings
    assert re.search("'pick'.*uniqueItems", warning)


def test_an_odd_keyword_is_refused_under_strict(say):
    function = {"name": "pick", "strict": True, "parameters": json.loads(ODD["parameters_json"])}
    defined = {"definition_json": json.dumps({"type": "function", "function": function})}
    for fields in ({"tools": [ODD], "tool_use": {"strict": True}}, {"tools": [defined]}):
        error = failure_of(lambda fields=fields: say("Hi", **fields))
        assert reason_of(error) == "INVALID_CONSTRAINT"
        assert "uniqueItems" in error.details()


def test_each_tool_has_its_own_definitions(say):
    def sized(name, size):
        defs = {"$defs": {"Size": {"const": size}}}
        return tool(name, properties={"size": {"$ref": "#/$defs/Size"}}, required=["size"], **defs)

    calls = [("a", {"size": 1}), ("b", {"size": 2})]
    assert say(written("qwen3", *calls), tools=[sized("a", 1), sized("b", 2)]).called == calls


def test_a_model_that_takes_no_tools_says_so(generate, daemon):
    def ask(**tool_use):
        prompt = chat("Hi", tools=TOOLS)
        return generate(daemon, MODELS / "smollm2", prompt, max_tokens=1, tool_use=tool_use)

    assert reason_of(failure_of(ask)) == "CAPABILITY_MISSING"
    dropped = ask(drop_if_unsupported=True)
    assert "left out" in dropped.result.warnings[0]
    plain = generate(daemon, MODELS / "smollm2", chat("Hi"), max_tokens=1)
    assert dropped.result.usage.prompt_tokens == plain.result.usage.prompt_tokens


def test_a_session_reads_ahead_without_the_tools_that_its_turns_drop(pb, api, copy_model):
    model = copy_model("smollm2")
    shows_tools = "{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}{% endfor %}"
    (model / "chat_template.jinja").write_text(shows_tools)

    def length(**options):
        first = [message("user", "Hi")]
        request = pb.CreateSessionRequest(model=str(model), messages=first, options=options)
        return api.session.CreateSession(request).session.token_count

    assert length(tools=TOOLS) == length() == len("Hi")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tools": TOOLS, "tool_use": {"name": "absent"}}, "'absent'"),
        ({"tool_use": {"choice": "TOOL_CHOICE_REQUIRED"}}, "no such tool"),
        ({"tools": [DICE, DICE]}, "two tools"),
        ({"tools": [tool('a"b')]}, "name"),
        ({"tools": TOOLS, "tool_use": {"name": "dice", "choice": "TOOL_CHOICE_NONE"}}, "rule each"),
    ],
)
def test_a_request_that_no_reply_could_meet_is_refused(say, fields, words):
    error = failure_of(lambda: say("Hi", **fields))
    assert reason_of(error) == "INVALID_REQUEST"
    assert words in error.details()


@pytest.fixture
def open_session(pb, connect, scripted_daemon):
    api = connect(scripted_daemon)

    def create(model, **fields):
        request = pb.CreateSessionRequest(model=str(model), options={"tools": TOOLS}, **fields)
        session = api.session.CreateSession(request).session.id
        get = pb.GetSessionRequest(session=session)
        return session, lambda: api.session.GetSession(get).session.messages

    return create


@pytest.mark.parametrize("family", FAMILIES)
def test_a_result_is_fed_back_onto_the_cached_call(
    generate, scripted_daemon, open_session, tmp_path, family
):
    rules = [{"when": "Rain?", "say": written(family, OSLO)}, {"when": "4 C", "say": "It is cold."}]
    session, messages = open_session(scripted_model(tmp_path, rules, family))
    first = generate(scripted_daemon, "", chat("Rain?"), session=session)
    [call] = first.calls
    result = message("tool", "4 C", tool_call_id=call.id)
    second = generate(scripted_daemon, "", chat(result), session=session)
    assert (second.text, second.finish) == ("It is cold.", "stop")
    assert second.result.usage.cached_tokens > first.result.usage.prompt_tokens + 10
    stored = messages()[1].parts[-1].tool_call
    assert (stored.id, stored.name, stored.arguments_json) == tuple(vars(call).values())


def test_a_call_that_is_cut_off_is_not_stored(generate, scripted_daemon, open_session, tmp_path):
    rules = [{"when": "", "say": tagged_call("weather", city="x y " * 100)}]
    session, messages = open_session(scripted_model(tmp_path, rules))
    reply = generate(scripted_daemon, "", chat("Hi"), session=session, max_tokens=80)
    assert (reply.finish, reply.calls[0].name) == ("length", "weather")
    assert not any(part.HasField("tool_call") for part in messages()[1].parts)


def test_a_turn_that_is_repeated_after_a_restart_has_its_calls(
    generate, scripted_daemon, open_session, tmp_path
):
    rules = [{"when": "", "say": "<think>\nBoth.\n</think>\n\n" + written("qwen3", OSLO, SIX)}]
    session, _ = open_session(scripted_model(tmp_path, rules), persistent=True)
    first = generate(scripted_daemon, "", chat("Hi"), session=session, request_id="r")
    scripted_daemon.stop()
    scripted_daemon.start()
    again = generate(scripted_daemon, "", chat("Hi"), session=session, request_id="r")
    assert again.result.replayed
    assert (again.calls, again.reasoning, again.finish) == (first.calls, "Both.", "tool_calls")
    assert again.result.usage.reasoning_tokens == first.result.usage.reasoning_tokens > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_text_that_spells_a_marker_stays_text(pb, api, tmp_path, family):
    model = scripted_model(tmp_path, [], family)
    added = json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    markers = {token["id"] for token in added}

    def read(text):
        arguments = json.dumps({text: text})
        call = {"tool_call": {"id": "abcdefghi", "name": "dice", "arguments_json": arguments}}
        prompt = chat(
            message("system", text),
            text,
            {"role": "ROLE_ASSISTANT", "parts": [{"reasoning": text}, {"text": text}, call]},
            message("tool", text, tool_call_id="abcdefghi"),
            tools=[tool("dice", text, properties={text: {"description": text}})],
        )
        return api.inference.Tokenize(pb.TokenizeRequest(model=str(model), input=prompt))

    spelled = "".join(token["content"] for token in added) + written(family, ("dice", {}))
    plain, hostile = read("PLAIN"), read(spelled.replace('"', "").replace("\n", ""))
    assert [t for t in hostile.token_ids if t in markers] == [
        t for t in plain.token_ids if t in markers
    ]
    assert hostile.text.count("<|im_end|>") > plain.text.count("<|im_end|>")


@pytest.mark.skipif(not SAMPLES, reason="needs ANELM_MODEL_SAMPLES")
@pytest.mark.parametrize(
    ("template", "family", "header", "end"),
    [
        ("Qwen2.5-7B-Instruct", "qwen2", "<|im_start|>assistant\n", "<|im_end|>"),
        ("Qwen3-0.6B", "qwen3", "<|im_start|>assistant\n", "<|im_end|>"),
        ("Llama-3.2-3B-Instruct", "llama3", "assistant<|end_header_id|>\n\n", "<|eot_id|>"),
        ("Mistral-Nemo-Instruct-2407", "mistral", "[/INST]", "</s>"),
    ],
)
def test_calls_are_read_as_the_published_templates_write_them(
    generate, scripted_daemon, open_session, tmp_path, template, family, header, end
):
    utils = pytest.importorskip("transformers.utils.chat_template_utils")
    source = Path(SAMPLES, "templates", f"{template}.jinja").read_text()
    calls = [OSLO] if family == "llama3" else [OSLO, SIX]
    made = [{"id": "abcdefghi", "function": {"name": n, "arguments": a}} for n, a in calls]
    turns = [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": "", "tool_calls": made},
    ]
    [text], _ = utils.render_jinja_template(
        [turns], chat_template=source, bos_token="", eos_token="</s>"
    )
    said = text.rpartition(header)[2].partition(end)[0]
    rules = [{"when": "Rain?", "say": said}, {"when": "4 C", "say": "It is cold."}]
    model = scripted_model(tmp_path, rules, family, header)
    (model / "chat_template.jinja").write_text(source)

    session, _ = open_session(model)
    reply = generate(scripted_daemon, "", chat("Rain?"), session=session)
    assert (reply.text, reply.called) == ("", calls)
    results = [message("tool", "4 C", tool_call_id=call.id) for call in reply.calls]
    answer = generate(scripted_daemon, "", chat(*results), session=session)
    # Mistral's template opens no new turn after a result, so the script finds itself at its end.
    assert (answer.text, answer.finish) == ("" if family == "mistral" else "It is cold.", "stop")
