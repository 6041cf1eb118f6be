"""AdminService and the quotas, as a stock gRPC client sees them."""

import os

import pytest
from harness import ANELMD, TIMEOUT, wait_until
from stubs import endless_request, failure_of, reason_of
from tiny import MODEL


def label(app):
    return {"metadata": [("anelm-app", app)], "timeout": TIMEOUT}


def start_reply(api, request, app):
    stream = api.inference.Generate(request, **label(app))
    while not next(stream).delta.token_ids:
        pass
    return stream


def short_reply(api, pb, model, app):
    request = pb.GenerateRequest(
        model=str(model), input={"text": "Hello"}, max_tokens=7, ignore_end_tokens=True
    )
    return list(api.inference.Generate(request, **label(app)))[-1].result


def test_status_tells_an_admin_where_things_are(daemon, api, pb):
    status = api.admin.GetStatus(pb.GetStatusRequest(), timeout=TIMEOUT)
    assert status.caller_is_admin
    assert (status.executable, status.activated_by) == (str(ANELMD.resolve()), "")
    assert status.state_dir == daemon.env["ANELM_STATE_DIR"]
    assert status.hub_cache == daemon.env["HF_HOME"] + "/hub"


def test_a_request_is_listed_and_its_victim_is_told_who_cancelled_it(api, pb, long_model):
    def listed():
        return api.admin.ListRequests(pb.ListRequestsRequest(), timeout=TIMEOUT).requests

    request = endless_request(pb, long_model, priority=pb.PRIORITY_BACKGROUND)
    stream = start_reply(api, request, "indexer")
    (seen,) = listed()
    assert (seen.method, seen.app, seen.model) == ("Generate", "indexer", str(long_model))
    assert (seen.uid, seen.pid) == (os.geteuid(), os.getpid())
    assert seen.priority == pb.PRIORITY_BACKGROUND
    assert seen.generated_tokens > 0

    cancel = pb.CancelRequestRequest(id=seen.id)
    api.admin.CancelRequest(cancel, **label("monitor"))
    error = failure_of(lambda: list(stream))
    assert (error.code().name, reason_of(error)) == ("CANCELLED", "CANCELLED")
    assert f"request {seen.id} was cancelled by the app 'monitor'" in error.details()
    assert not listed()
    assert reason_of(failure_of(lambda: api.admin.CancelRequest(cancel))) == "REQUEST_NOT_FOUND"


def test_activity_adds_up_what_the_replies_reported(new_daemon, connect, pb):
    api = connect(new_daemon())
    usages = [short_reply(api, pb, MODEL, app).usage for app in ("notes", "notes", "mail")]
    failure_of(lambda: short_reply(api, pb, MODEL / "absent", "mail"))
    activity = api.admin.GetActivity(pb.GetActivityRequest(), timeout=TIMEOUT)
    rows = [(a.name, a.requests, a.failed_requests, a.generated_tokens) for a in activity.apps]
    assert rows == [("mail", 2, 1, 7), ("notes", 2, 0, 14)]
    (model,) = activity.models
    assert (model.name, model.requests, model.active_requests) == (str(MODEL), 3, 0)
    assert model.cached_tokens == sum(usage.cached_tokens for usage in usages)
    assert model.computed_tokens == sum(u.prompt_tokens - u.cached_tokens for u in usages)


def test_prometheus_reads_the_metrics_and_no_name_forges_a_line(
    new_daemon, connect, pb, copy_model
):
    parser = pytest.importorskip("prometheus_client.parser", reason="needs prometheus-client")
    api = connect(new_daemon())
    app, model = 'a\\"} 1 # \\n', copy_model("smollm2", 'm"} 1 forged{a="é\\')
    short_reply(api, pb, model, app)
    for number in range(70):
        failure_of(lambda number=number: short_reply(api, pb, MODEL / str(number), str(number)))

    text = api.admin.GetMetrics(pb.GetMetricsRequest(), timeout=TIMEOUT).text
    families = list(parser.text_string_to_metric_families(text))
    assert all(f.name.startswith("anelm_") and f.type != "unknown" for f in families)
    samples = [sample for family in families for sample in family.samples]
    assert len({(s.name, *s.labels.items()) for s in samples}) == len(samples)

    def values(name, **labels):
        return [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]

    assert values("anelm_app_generated_tokens_total", app=app) == [7]
    assert values("anelm_model_generated_tokens_total", model=str(model)) == [7]
    assert len(values("anelm_model_requests_total")) == 1
    assert len(values("anelm_app_requests_total")) == 65
    assert values("anelm_app_requests_total", app="(others)") == [7]
    assert values("anelm_calls_total", method="Generate", outcome="MODEL_NOT_FOUND") == [70]
    assert values("anelm_time_to_first_token_seconds_bucket", le="+Inf", priority="normal") == [1]
    assert values("anelm_loaded_models") == [1]


def test_the_log_level_changes_while_the_daemon_runs(new_daemon, connect, pb):
    daemon = new_daemon()
    api = connect(daemon)

    def set_level(level):
        return api.admin.SetLogLevel(pb.SetLogLevelRequest(level=level), timeout=TIMEOUT)

    assert set_level("").previous_level == "info"
    assert "SetLogLevel" not in daemon.log()
    assert set_level("debug").previous_level == "info"
    assert "SetLogLevel" in daemon.log()
    assert reason_of(failure_of(lambda: set_level("loud"))) == "INVALID_REQUEST"
    assert set_level("").previous_level == "debug"


def test_an_admin_with_full_quotas_can_still_mend_things(
    new_daemon, connect, pb, long_model, tmp_path
):
    file = tmp_path / "config.toml"
    file.write_text(
        '[limits]\nconnections_per_user = 1\ncalls_per_user = 2\n[apps."a.b"]\ncalls = 1\n'
    )
    daemon = new_daemon("--config", file)
    hog, request = connect(daemon), endless_request(pb, long_model)

    def refusal(api, app):
        error = failure_of(lambda: next(api.inference.Generate(request, **label(app))))
        assert reason_of(error) == "LIMIT_EXCEEDED"
        return error.details()

    streams = [start_reply(hog, request, "a.b")]
    assert 'raise apps."a.b".calls' in refusal(hog, "a.b")
    streams.append(start_reply(hog, request, "other"))
    assert "raise limits.calls_per_user" in refusal(hog, "third")
    assert "raise limits.connections_per_user" in refusal(connect(daemon), "third")

    assert daemon.json("status")["pid"] == daemon.process.pid
    admin = connect(daemon).admin
    for listed in admin.ListRequests(pb.ListRequestsRequest(), timeout=TIMEOUT).requests:
        admin.CancelRequest(pb.CancelRequestRequest(id=listed.id), timeout=TIMEOUT)
    for stream in streams:
        assert reason_of(failure_of(lambda stream=stream: list(stream))) == "CANCELLED"
    admin.Shutdown(pb.ShutdownRequest(), timeout=TIMEOUT)
    wait_until(lambda: daemon.process.poll() is not None)
    assert daemon.process.returncode == 0
