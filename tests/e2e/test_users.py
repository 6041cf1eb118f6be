"""The user id of the socket's peer is the security boundary."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import ANELMCTL, ANELMD, TIMEOUT, wait_until
from stubs import endless_request, failure_of, reason_of
from tiny import MODEL

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as a second user")

OTHER_UID = 65534


@pytest.fixture
def public():
    """A folder that any user can read, with a copy of anelmctl."""
    with tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp") as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        shutil.copy(ANELMCTL, folder)
        yield folder


@pytest.fixture
def other(public):
    """Options that run anelmctl as another user."""
    identity = {"user": OTHER_UID, "group": OTHER_UID, "extra_groups": []}
    return {"executable": public / "anelmctl", "cwd": public, **identity}


@pytest.fixture
def shared(public, new_daemon, hub):
    """A daemon that admits every user, and has the model test/tiny."""
    daemon = new_daemon("--socket-mode", 666, env=hub.env | {"ANELM_SOCKET": public / "sock"})
    daemon.json("pull", "test/tiny")
    return daemon


@pytest.fixture
def stranger(shared, connect, pb):
    """A gRPC client of `shared` whose connection was made by another user."""
    client = connect(shared)
    os.seteuid(OTHER_UID)
    try:
        status = client.admin.GetStatus(pb.GetStatusRequest(), timeout=TIMEOUT)
    finally:
        os.seteuid(0)
    assert (status.caller_uid, status.caller_is_admin) == (OTHER_UID, False)
    return client


def outcome(method, request):
    """The reason with which a unary or streaming call fails."""

    def call():
        reply = method(request, timeout=TIMEOUT)
        return list(reply) if isinstance(reply, Iterator) else reply

    return reason_of(failure_of(call))


def test_by_default_another_user_cannot_connect(public, new_daemon, other):
    daemon = new_daemon(env={"ANELM_SOCKET": public / "sock"})
    error = daemon.error("status", **other)
    assert error["reason"] == "NO_DAEMON"
    assert "no permission" in error["message"]


def test_another_user_neither_sees_nor_touches_a_session(public, new_daemon, other, hub):
    daemon = new_daemon("--socket-mode", 666, env=hub.env | {"ANELM_SOCKET": public / "sock"})
    model = "test/tiny"
    turn = ("run", model, "Hi", "--max-tokens", 5, "--session")
    mine = daemon.json("session", "create", model, "--name", "diary")["id"]
    daemon.json(*turn, mine)
    messages = daemon.json("session", "show", mine)["messages"]

    status = daemon.json("status", **other)
    assert (status["caller_uid"], status["sessions"]) == (OTHER_UID, 0)
    assert daemon.json("session", "list", "--all-apps", **other)["sessions"] == []
    for command in (("session", "show"), ("session", "rm"), turn):
        for name in (mine, "diary"):
            assert daemon.error(*command, name, **other)["reason"] == "SESSION_NOT_FOUND"

    theirs = daemon.json("session", "create", model, "--name", "diary", **other)["id"]
    assert daemon.json(*turn, "diary", **other)["cached_tokens"] == 0
    assert daemon.error("session", "show", theirs)["reason"] == "SESSION_NOT_FOUND"
    assert daemon.json("session", "show", "diary")["messages"] == messages


def test_another_user_sees_hub_models_but_no_folder_that_was_loaded(public, new_daemon, other, hub):
    daemon = new_daemon("--socket-mode", 666, env=hub.env | {"ANELM_SOCKET": public / "sock"})
    for model in (MODEL, "test/tiny"):
        daemon.json("run", model, "Hi", "--max-tokens", 1)
    for command, key in (("status", "loaded_models"), ("models", "models")):
        assert {model["name"] for model in daemon.json(command)[key]} == {str(MODEL), "test/tiny"}
        assert [model["name"] for model in daemon.json(command, **other)[key]] == ["test/tiny"]


def test_another_user_cannot_have_the_daemon_open_a_folder(public, new_daemon, other):
    daemon = new_daemon("--socket-mode", 666, env={"ANELM_SOCKET": public / "sock"})
    with_text = [(command, MODEL, "Hi") for command in ("run", "tokenize", "score")]
    for command in (*with_text, ("models", MODEL), ("pull", MODEL), ("session", "create", MODEL)):
        error = daemon.error(*command, **other)
        assert error["reason"] == "PERMISSION_DENIED"
        assert "Hub repo id" in error["message"]


def test_another_user_learns_nothing_of_a_request_and_cannot_end_it(
    shared, stranger, connect, pb, long_model
):
    def view(client):
        status = client.admin.GetStatus(pb.GetStatusRequest(), timeout=TIMEOUT)
        activity = client.admin.GetActivity(pb.GetActivityRequest(), timeout=TIMEOUT)
        for message in (status, activity):
            message.ClearField("uptime")
        return (
            status,
            activity,
            client.admin.ListRequests(pb.ListRequestsRequest(), timeout=TIMEOUT),
            client.model.ListModels(pb.ListModelsRequest(), timeout=TIMEOUT),
            client.session.ListSessions(pb.ListSessionsRequest(all_apps=True), timeout=TIMEOUT),
        )

    owner, before = connect(shared), view(stranger)
    create = pb.CreateSessionRequest(model=str(long_model), kind=pb.SESSION_KIND_TOKENS)
    session = owner.session.CreateSession(create, timeout=TIMEOUT).session.id
    stream = owner.inference.Generate(endless_request(pb, long_model, session=session))
    while not next(stream).delta.token_ids:
        pass
    (request,) = view(owner)[2].requests

    assert view(stranger) == before
    assert not any((before[0].executable, before[0].state_dir, before[0].hub_cache))
    cancel = pb.CancelRequestRequest(id=request.id)
    assert outcome(stranger.admin.CancelRequest, cancel) == "REQUEST_NOT_FOUND"
    interrupt = pb.InterruptSessionRequest(session=session)
    assert outcome(stranger.session.InterruptSession, interrupt) == "SESSION_NOT_FOUND"
    assert owner.session.InterruptSession(interrupt, timeout=TIMEOUT).interrupted
    assert list(stream)[-1].result.finish_reason == pb.FINISH_REASON_INTERRUPTED


def test_another_user_sees_its_own_work_and_an_admin_sees_it_too(shared, stranger, connect, pb):
    shared.json("run", "test/tiny", "Hi", "--max-tokens", 5)
    request = pb.GenerateRequest(
        model="test/tiny", input={"text": "Hi"}, max_tokens=3, ignore_end_tokens=True
    )
    list(stranger.inference.Generate(request, timeout=TIMEOUT))
    own = stranger.admin.GetActivity(pb.GetActivityRequest(), timeout=TIMEOUT)
    assert [(app.uid, app.generated_tokens) for app in own.apps] == [(OTHER_UID, 3)]
    assert [(model.name, model.requests) for model in own.models] == [("test/tiny", 1)]
    whole = connect(shared).admin.GetActivity(pb.GetActivityRequest(), timeout=TIMEOUT)
    assert [app.uid for app in whole.apps] == [0, OTHER_UID]
    assert [model.requests for model in whole.models] == [2]


def test_an_alias_does_not_give_away_its_folder(shared, stranger, connect, pb):
    alias = pb.SetAliasRequest(alias={"name": "house", "model": str(MODEL)})
    connect(shared).model.SetAlias(alias, timeout=TIMEOUT)
    request = pb.GenerateRequest(model="house", input={"text": "Hi"}, max_tokens=1)
    assert list(stranger.inference.Generate(request, timeout=TIMEOUT))[-1].result.model == "house"
    activity = stranger.admin.GetActivity(pb.GetActivityRequest(), timeout=TIMEOUT)
    assert [model.name for model in activity.models] == ["house"]


def test_another_user_can_make_no_admin_call(shared, stranger, pb):
    admin, models, model = stranger.admin, stranger.model, "test/tiny"
    for method, request in (
        (admin.SelfTest, pb.SelfTestRequest()),
        (admin.GetMetrics, pb.GetMetricsRequest()),
        (admin.SetLogLevel, pb.SetLogLevelRequest(level="off")),
        (admin.Shutdown, pb.ShutdownRequest()),
        (models.LoadModel, pb.LoadModelRequest(model=model, pin=True)),
        (models.UnloadModel, pb.UnloadModelRequest(all=True)),
        (models.DeleteModel, pb.DeleteModelRequest(model=model)),
        (models.SetAlias, pb.SetAliasRequest(alias={"name": "default", "model": model})),
        (models.DeleteAlias, pb.DeleteAliasRequest(name="default")),
    ):
        assert outcome(method, request) == "PERMISSION_DENIED", type(request)
    assert shared.json("status")["pid"] == shared.process.pid


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hides the path of a program")
def test_a_daemon_without_privileges_still_names_another_users_program(
    public, new_daemon, other, connect, pb
):
    home = public / "home"
    home.mkdir()
    os.chown(home, OTHER_UID, OTHER_UID)
    shutil.copy(ANELMD, public)
    folders = {"ANELM_SOCKET": home / "sock", "ANELM_STATE_DIR": home, "HF_HOME": home}
    daemon = new_daemon(env=folders, start=False)
    daemon.launch(**other | {"executable": public / "anelmd"})
    wait_until(lambda: " serves " in daemon.log())
    status = connect(daemon).admin.GetStatus(pb.GetStatusRequest(), timeout=TIMEOUT)
    assert status.caller_app == Path("/proc/self/comm").read_text().strip()


def test_another_user_cannot_fork_or_change_a_session(shared, stranger, pb):
    session = shared.json("session", "create", "test/tiny", "--system", "Be brief.")["id"]
    before = shared.json("session", "show", session)["messages"]
    message = {"role": pb.ROLE_USER, "parts": [{"text": "Hi"}]}
    first = before[0]["id"]
    for method, fields in (
        ("ForkSession", {}),
        ("RewindSession", {"point": {"after_message_id": first}}),
        ("AppendSession", {"input": {"chat": {"messages": [message]}}}),
        ("ReplaceMessages", {"first_message_id": first, "last_message_id": first}),
    ):
        request = getattr(pb, f"{method}Request")(session=session, **fields)
        assert outcome(getattr(stranger.session, method), request) == "SESSION_NOT_FOUND", method
    assert shared.json("session", "show", session)["messages"] == before


def test_a_prompt_is_cached_for_its_user_and_for_no_other(shared, other):
    command = ("run", "test/tiny", "A long and private question. " * 10, "--max-tokens", 1)
    for user in ({}, other):
        assert shared.json(*command, **user)["cached_tokens"] == 0
        assert shared.json(*command, **user)["cached_tokens"] > 200
