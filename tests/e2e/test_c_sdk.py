"""The C library's ABI, and those of its functions that the conformance suite leaves out."""

import ctypes
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from c_library import HEADER, LIBRARY, Failure, Library, ctype, declarations
from harness import BUILD, MODELS, REPOSITORY
from scripted import scripted_model, tagged_call

pytestmark = pytest.mark.unsanitized

USER = 2
TOOL = ("add", "Adds", '{"type": "object"}')
ToolFunction = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


@pytest.fixture(scope="module")
def c():
    return Library()


@pytest.fixture
def client(c, scripted_daemon):
    client = c.client_new(c.options(socket=scripted_daemon.socket))
    yield client
    c.client_free(client)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rules = {
        "Sum": tagged_call("add", a=1),
        "total": "Done.",
        "Zero": "a\0b",
        "Again": "Yes.",
    }
    folder = tmp_path_factory.mktemp("model")
    return str(scripted_model(folder, [{"when": k, "say": v} for k, v in rules.items()]))


def test_the_library_exports_the_listed_symbols_and_nothing_else():
    listed = (REPOSITORY / "client/cpp/c/symbols.txt").read_text().splitlines()[1:]
    flags = ["-gUj"] if sys.platform == "darwin" else ["-Dj", "--defined-only"]
    exported = subprocess.check_output(["nm", *flags, LIBRARY], text=True).split()
    assert sorted(name.removeprefix("_") for name in exported) == listed
    assert sorted(declarations()) == listed


def test_the_header_is_strict_c99():
    flags = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only")
    subprocess.run(["cc", *flags, "-x", "c", HEADER], check=True)


def find_clang():
    if tidy := shutil.which("clang-tidy"):
        # CI has only this one on the PATH.
        for beside in Path(tidy).resolve().parent.glob("clang-[0-9][0-9]"):
            return beside
    return shutil.which("clang") or pytest.skip("needs clang")


def test_objective_c_imports_the_module(tmp_path):
    source = tmp_path / "app.m"
    source.write_text("@import CAnelm;\nanelm_role role(void) { return anelm_message_role(0); }\n")
    flags = ("-fmodules", f"-fmodules-cache-path={tmp_path}", "-Wall", "-Werror", "-fsyntax-only")
    subprocess.run([find_clang(), *flags, "-I", HEADER.parent, source], check=True)


def test_every_function_survives_null(c):
    for name, (result, parameters) in declarations().items():
        name = name.removeprefix("anelm_")
        nothing = [ctype(p)() for p in parameters if p != "anelm_error**"]
        if name == "version" or "_new" in name:
            assert getattr(c, name)(*nothing), name
        elif "anelm_error**" in parameters:
            with pytest.raises(Failure, match=r"INVALID_REQUEST: .* is NULL"):
                getattr(c, name)(*nothing)
        else:
            value = getattr(c, name)(*nothing)
            assert value == "" if result == "const char*" else not value, name


def test_freeing_the_last_client_starts_no_shutdown_that_could_race_the_exit(daemon):
    program = """
import time
from c_library import Library
from harness import MODELS
c = Library()
client = c.client_new(None)
reply = c.generate(client, str(MODELS / "qwen3"), "Hi", c.options(max_tokens=1))
c.reply_wait(reply)
c.reply_free(reply)
c.client_free(client)
time.sleep(0.2)
print(c.raw.grpc_is_initialized())
"""
    env = daemon.env | {"ANELM_BUILD_DIR": str(BUILD)}
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, cwd=Path(__file__).parent, env=env) == b"1\n"


def test_an_error_that_is_set_stops_later_calls_and_stays(c):
    error = ctypes.c_void_p()
    c.raw.anelm_reply_wait(None, ctypes.byref(error))
    first = error.value
    assert not c.raw.anelm_client_new(None, ctypes.byref(error))
    assert error.value == first
    assert c.error_is(error, "INVALID_REQUEST")
    assert c.error_code(error) == 3


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"priority": 9}, "9 is no priority"),
        ({"tool_choice": 0}, "0 is no tool choice"),
        ({"add_stop": None}, "a stop string is NULL"),
        ({"add_stop": b"\xff"}, "UTF-8"),
        ({"regex": "("}, "INVALID_CONSTRAINT"),
        ({"template_variables": "["}, "INVALID_REQUEST"),
    ],
)
def test_a_bad_setting_fails_the_call(c, client, model, setting, words):
    with pytest.raises(Failure, match=words):
        c.reply_wait(c.generate(client, model, "Again", c.options(**setting)))


@pytest.mark.parametrize(
    ("name", "value", "flag"),
    [
        ("temperature", 0.2, ["--temperature", 0.2]),
        ("top_k", 2, ["--top-k", 2]),
        ("top_p", 0.1, ["--top-p", 0.1]),
        ("min_p", 0.9, ["--min-p", 0.9]),
        ("logit_bias", (70, 8.0), ["--logit-bias", "70=8"]),
        ("regex", "[0-9]+", ["--regex", "[0-9]+"]),
        ("add_choice", "yes", ["--choice", "yes"]),
        ("json_object", (), ["--json-object"]),
        ("reply_start", "Well", ["--reply-start", "Well"]),
    ],
)
def test_a_setting_does_what_its_flag_does(c, daemon, name, value, flag):
    client, tiny = c.client_new(c.options(socket=daemon.socket)), str(MODELS / "qwen3")

    def tokens(**settings):
        options = c.options(seed=1, max_tokens=24, **settings)
        result = c.reply_wait(c.generate(client, tiny, "Hi", options))
        return c.result_token_ids(result)[: c.result_token_count(result)]

    expected = daemon.json("run", tiny, "Hi", "--seed", 1, "--max-tokens", 24, *flag)["token_ids"]
    assert tokens(**{name: value}) == expected != tokens()


def test_a_value_and_a_chat_have_the_start_that_was_given(c, daemon):
    client, tiny = c.client_new(c.options(socket=daemon.socket)), str(MODELS / "qwen3")
    reply = c.generate(client, tiny, "Hi", c.options(regex="abcd", reply_start="ab"))
    assert c.result_text(c.reply_wait(reply)) == "cd"
    assert c.reply_value(reply) == "abcd"
    chat = c.input_new()
    c.input_add_message(chat, USER, "Hi")
    c.input_add_reply(chat, reply)
    info = c.session_get(c.session_create(client, tiny, chat, None), None)
    assert c.message_text(c.session_info_message(info, 1)) == "abcd"


def test_a_nul_in_a_reply_is_within_its_size(c, client, model):
    result = c.reply_wait(c.generate(client, model, "Zero", None))
    assert (c.result_text(result), c.result_text_size(result)) == ("a", 3)


def test_a_tool_without_a_function_is_answered_by_the_caller(c, client, model):
    options = c.options(add_tool=(*TOOL, None, None))
    chat = c.input_new()
    c.input_add_message(chat, USER, "Sum")
    reply = c.generate_input(client, model, chat, options)
    result = c.reply_wait(reply)
    assert c.result_tool_call_count(result) == 1
    assert c.result_tool_call_name(result, 0) == "add"
    assert json.loads(c.result_tool_call_arguments(result, 0)) == {"a": 1}
    assert c.result_tool_call_name(result, 1) == ""
    c.input_add_reply(chat, reply)
    c.input_add_tool_result(chat, c.result_tool_call_id(result, 0), "total")
    assert c.reply_value(c.generate_input(client, model, chat, options)) == "Done."


def test_a_chat_goes_on_with_all_of_a_tool_loop(c, client, model):
    add = ToolFunction(lambda _context, _json, output: c.tool_output_write(output, "total") or True)
    options = c.options(add_tool=(*TOOL, add, None))
    chat = c.input_new()
    c.input_add_message(chat, USER, "Sum")
    reply = c.generate_input(client, model, chat, options)
    assert c.reply_value(reply) == "Done."
    c.input_add_reply(chat, reply)
    session = c.session_create(client, model, chat, options)
    info = c.session_get(session, None)
    messages = [c.session_info_message(info, i) for i in range(c.session_info_message_count(info))]
    assert [c.message_text(message) for message in messages] == ["Sum", "", "total", "Done."]
    c.session_truncate(session, 1, None)
    assert c.session_info_message_count(c.session_get(session, None)) == 1


def test_a_reply_outlives_its_client_and_its_options(c, scripted_daemon, model):
    options = c.options(socket=scripted_daemon.socket)
    client = c.client_new(options)
    reply = c.generate(client, model, "Again", options)
    c.client_free(client)
    c.options_free(options)
    assert c.reply_value(reply) == "Yes."


def test_a_cancelled_token_fails_the_call(c, client):
    token = c.cancel_token_new()
    options = c.options(cancel_token=token)
    assert c.status_has_backend(c.status_get(client, options), "cpu")
    c.cancel_token_cancel(token)
    c.cancel_token_free(token)
    with pytest.raises(Failure, match="CANCELLED"):
        c.status_get(client, options)


def test_tokens_and_log_probabilities_are_those_of_anelmctl(c, daemon):
    client, tiny = c.client_new(c.options(socket=daemon.socket)), str(MODELS / "qwen3")
    tokens = c.tokenize(client, tiny, c.input_new_raw("Once upon"), None)
    ids, count = c.tokens_ids(tokens), c.tokens_count(tokens)
    assert ids[:count] == daemon.json("tokenize", tiny, "Once upon")["token_ids"]

    options = c.options(temperature=0, max_tokens=2, logprobs=3)
    result = c.reply_wait(c.generate_input(client, tiny, c.input_new_tokens(ids, count), options))
    flags = ("--raw", "--temperature", 0, "--max-tokens", 2, "--logprobs", 3)
    second = daemon.json("run", tiny, "Once upon", *flags)["logprobs"][1]
    assert c.result_logprob(result, 1) == pytest.approx(second["logprob"])
    assert c.result_top_count(result, 1) == 3
    assert c.result_top_token_id(result, 1, 2) == second["top"][2]["token_id"]
    assert c.result_top_logprob(result, 1, 2) == pytest.approx(second["top"][2]["logprob"])
