"""Who may call the gateway, and what they can reach through it."""

import json
import shutil

import pytest
from gateway_harness import CHAT, EMBEDDINGS, TEXT, WEATHER, add_model, user
from harness import MODELS
from replies import chat
from stubs import failure_of, reason_of

LIST = "/v1/models"


def test_every_route_demands_a_key(gateway):
    for path, body in [
        (LIST, None),
        (f"{LIST}/default", None),
        (CHAT, {}),
        (TEXT, {}),
        (EMBEDDINGS, {}),
    ]:
        for header in (None, "Bearer ", "Bearer wrong", f"Bearer {gateway.key}x", gateway.key):
            reply = gateway.request(path, body, {"Authorization": header})
            assert "anelmctl key add" in reply.error(401, "invalid_api_key")["message"]
            assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_a_key_may_come_in_any_usual_header(gateway):
    key = gateway.key
    for headers in ({"Authorization": f"bearer  {key}"}, {"api-key": key}, {"x-api-key": key}):
        assert gateway.request(LIST, headers={"Authorization": None} | headers).status == 200


def test_keys_come_and_go_while_it_runs(gateway):
    key = gateway.add_key("guest")
    assert gateway.request(LIST, key=key).status == 200
    gateway.keys("revoke", "guest")
    gateway.request(LIST, key=key).error(401, "invalid_api_key")
    assert gateway.request(LIST).status == 200


def test_a_damaged_key_file_admits_nobody_until_it_is_mended(stocked_daemon, new_gateway):
    gateway = new_gateway(stocked_daemon)
    text = gateway.key_file.read_text()
    gateway.key_file.write_text(text[:-9])
    assert (
        str(gateway.key_file)
        not in gateway.request(LIST).error(503, "key_file_unusable")["message"]
    )
    assert str(gateway.key_file) in gateway.log().splitlines()[-1]
    gateway.key_file.unlink()
    gateway.request(LIST).error(401, "invalid_api_key")
    gateway.key_file.write_text(text)
    assert gateway.request(LIST).status == 200


def test_keys_share_no_cached_prompt(gateway):
    def cached(key):
        usage = gateway.chat("A secret of one app's. " * 9, key=key).json["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    first, second = gateway.add_key("first"), gateway.add_key("second")
    assert (cached(first), cached(second)) == (0, 0)
    assert cached(first) > 100
    gateway.keys("revoke", "first")
    assert cached(gateway.add_key("first")) == 0


def test_a_key_has_its_own_default_model(gateway):
    add_model(gateway.daemon, "other", {"": "The other one."})
    key = gateway.add_key("picky", "--model", "other")
    assert gateway.say("Hi", key=key) == gateway.say("Hi", key=key, model="default")
    assert (gateway.say("Hi", key=key), gateway.say("Hi")) == ("The other one.", "Pardon?")
    assert gateway.request(LIST, key=key).json["data"][0]["id"] == "other"


def test_a_key_may_opt_to_have_tools_dropped(gateway):
    gateway.daemon.ctl("alias", "toolless", MODELS / "smollm2")
    request = {"model": "toolless", "tools": [WEATHER], "max_tokens": 1}
    assert "toolless" in gateway.chat("Hi", **request).error(400, "capability_missing")["message"]
    key = gateway.add_key("agent", "--drop-tools")
    reply = gateway.chat("Hi", key=key, **request)
    assert "tools" in reply.json["warnings"][0] and str(MODELS) not in reply.text
    gateway.chat("Hi", key=key, tool_choice="required", **request).error(400, "capability_missing")


def test_only_loopbacks_names_and_no_web_page_are_allowed_by_default(gateway):
    for host in ("localhost", f"LOCALHOST:{gateway.port}", "[::1]:80", "127.0.0.1:1"):
        assert gateway.request(LIST, headers={"Host": host}).status == 200
    for host in ("site.test", "localhost.site.test", "127.0.0.1.site.test:80", "0.0.0.0"):
        error = gateway.request(LIST, headers={"Host": host}).error(403, "host_not_allowed")
        assert "--allow-host" in error["message"]
    for origin in ("https://site.test", "null", f"http://127.0.0.1:{gateway.port}"):
        for method in ("GET", "OPTIONS"):
            reply = gateway.request(LIST, headers={"Origin": origin}, method=method)
            assert "--allow-origin" in reply.error(403, "origin_not_allowed")["message"]
            assert "Access-Control-Allow-Origin" not in reply.headers


def test_settings_allow_more(stocked_daemon, new_gateway):
    origins = "https://App.test/,http://localhost:*,vscode-webview://*"
    gateway = new_gateway(stocked_daemon, "--allow-host", "box.test", "--allow-origin", origins)
    assert gateway.request(LIST, headers={"Host": "box.test:80"}).status == 200
    for origin in ("https://app.test", "http://localhost:3000", "vscode-webview://abc"):
        for key, status in ((gateway.key, 200), ("wrong", 401)):
            reply = gateway.request(LIST, headers={"Origin": origin}, key=key)
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, origin)
    for origin in ("http://app.test", "https://app.test:1", "http://localhost.site.test:3000"):
        gateway.request(LIST, headers={"Origin": origin}).error(403, "origin_not_allowed")

    asked = "authorization,x-stainless-os"
    headers = {"Origin": "https://app.test", "Access-Control-Request-Headers": asked}
    reply = gateway.request(CHAT, headers=headers | {"Authorization": None}, method="OPTIONS")
    assert (reply.status, reply.headers["Access-Control-Allow-Headers"]) == (204, asked)
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]


def test_no_path_names_a_model_and_no_answer_tells_what_is_there(gateway):
    for name in ("here", ".here", "sub/here", "sub/sub/here"):
        shutil.copytree(MODELS / "smollm2", gateway.folder / name)
    shutil.copy(MODELS.parent / "gguf/qwen2.gguf", gateway.folder / "here.gguf")
    gateway.daemon.ctl("load", gateway.folder / "here")
    assert "here" not in gateway.request(LIST).text

    def answer(name):
        body = {"model": name, "messages": user("Hi"), "prompt": "Hi", "input": "Hi"}
        replies = [gateway.request(path, body) for path in (CHAT, TEXT, EMBEDDINGS)]
        replies += [gateway.request(f"{LIST}/{name}")]
        return [r.error(404, "model_not_found")["message"].split("'")[::2] for r in replies]

    forms = ["{}", "./{}", "~/{}", "{}/", "sub/{}", "sub/sub/{}", "sub/../{}", "{}.gguf", "{}@main"]
    for form in [*forms, ".{}", f"{gateway.folder}/{{}}", "sub/{}:../../{}.gguf", "sub/{}@.."]:
        assert answer(form.replace("{}", "here")) == answer(form.replace("{}", "gone")), form


def test_no_error_gives_a_models_path(gateway):
    folders = {
        name: add_model(gateway.daemon, name, {}) for name in ("cut", "lost", "mute", "strict")
    }
    (folders["cut"] / "model.safetensors").write_bytes(b"cut")
    shutil.rmtree(folders["lost"])
    (folders["mute"] / "chat_template.jinja").unlink()
    (folders["mute"] / "tokenizer_config.json").write_text("{}")
    (folders["strict"] / "chat_template.jinja").write_text("{{ raise_exception('No, thanks.') }}")
    for name, status, code in [
        ("cut", 400, "model_corrupt"),
        ("lost", 404, "model_not_found"),
        ("mute", 400, "no_chat_template"),
        ("strict", 400, "template_rejected"),
    ]:
        reply = gateway.chat("Hi", model=name)
        reply.error(status, code)
        assert str(gateway.daemon.folder) not in reply.text + gateway.request(LIST).text
    assert str(folders["cut"]) in gateway.log()


def test_a_hub_model_is_served_only_once_someone_has_pulled_it(new_daemon, new_gateway, hub):
    daemon = new_daemon(env=hub.env)
    daemon.ctl("alias", "sponsored", "test/tiny")
    gateway = new_gateway(daemon)
    for model in ("test/tiny", "test/tiny@main", "sponsored"):
        for path in (CHAT, TEXT, EMBEDDINGS):
            body = {"model": model, "messages": user("Hi"), "prompt": "Hi", "input": "Hi"}
            error = gateway.request(path, body).error(404, "model_not_found")
            assert "anelmctl pull" in error["message"]
    assert gateway.request(LIST).json["data"] == []
    assert hub.downloads == []

    daemon.ctl("pull", "test/tiny")
    assert [m["id"] for m in gateway.request(LIST).json["data"]] == ["sponsored", "test/tiny"]
    assert gateway.request(f"{LIST}/test%2Ftiny").json["id"] == "test/tiny"
    assert gateway.chat("Hi", model="test/tiny", max_tokens=1).json["model"] == "test/tiny"


def test_an_aliass_draft_model_is_not_downloaded_either(new_daemon, new_gateway, hub):
    daemon = new_daemon(env=hub.env)
    daemon.ctl("alias", "default", MODELS / "smollm2", "--draft", "test/tiny")
    reply = new_gateway(daemon).chat("Hi", max_tokens=9)
    assert (reply.status, hub.downloads) == (200, [])


@pytest.mark.parametrize("described", [False, True])
def test_the_daemon_downloads_nothing_for_a_caller_that_says_so(
    new_daemon, hub, pb, connect, described
):
    daemon = new_daemon(env=hub.env)
    if described:
        daemon.ctl("tokenize", "test/tiny", "Hi")  # which fetches all but the weights
    before = list(hub.downloads)
    api, metadata = connect(daemon), [("anelm-no-downloads", "1")]
    generate = pb.GenerateRequest(model="test/tiny", input=chat("Hi"), max_tokens=1)
    for call in (
        lambda: list(api.inference.Generate(generate, metadata=metadata)),
        lambda: list(
            api.model.PullModel(pb.PullModelRequest(model="test/tiny"), metadata=metadata)
        ),
        lambda: list(
            api.model.LoadModel(pb.LoadModelRequest(model="test/tiny"), metadata=metadata)
        ),
    ):
        assert reason_of(failure_of(call)) == "PERMISSION_DENIED"
    assert hub.downloads == before
    daemon.ctl("pull", "test/tiny")
    assert list(api.inference.Generate(generate, metadata=metadata))[-1].HasField("result")


def test_the_log_holds_no_key_prompt_or_reply(stocked_daemon, new_gateway):
    gateway = new_gateway(stocked_daemon, "--verbose")
    assert gateway.say("Count, Rumpelstiltskin") == "one two three four"
    gateway.chat("Rumpelstiltskin" * 9999).error(400, "context_length_exceeded")
    gateway.request(CHAT, json.dumps(user("Rumpelstiltskin"))[:-3]).error(400, "invalid_json")
    gateway.chat("Hi", key="Rumpelstiltskin").error(401, "invalid_api_key")
    log = gateway.log()
    assert f"test: POST {CHAT}: 200" in log
    assert not [text for text in (gateway.key, "Rumpelstiltskin", "three") if text in log]
