"""ModelService through stock gRPC stubs, with a test's usual needs in few words."""

import contextlib

import pytest
from harness import TIMEOUT
from stubs import reason_of


class Models:
    def __init__(self, pb, client):
        self.pb, self.client = pb, client

    def call(self, method, **fields):
        request = getattr(self.pb, f"{method}Request")(**fields)
        return getattr(self.client.model, method)(request, timeout=TIMEOUT)

    def load(self, model, **fields):
        return list(self.call("LoadModel", model=str(model), **fields))[-1].model

    def pull(self, model):
        return list(self.call("PullModel", model=model))[-1].model

    def get(self, model):
        return self.call("GetModel", model=str(model)).model

    def unload(self, model="", **fields):
        return list(self.call("UnloadModel", model=str(model), **fields).models)

    def delete(self, model, **fields):
        return self.call("DeleteModel", model=str(model), **fields).freed_bytes

    def alias(self, name, model, **fields):
        return self.call("SetAlias", alias={"name": name, "model": str(model), **fields}).alias

    def aliases(self):
        return list(self.call("ListAliases").aliases)

    def loaded(self):
        return [m.name for m in self.call("ListModels").models if m.HasField("residency")]


@contextlib.contextmanager
def refused(reason, *phrases):
    import grpc

    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert reason_of(caught.value) == reason, caught.value.details()
    for phrase in phrases:
        assert str(phrase) in caught.value.details()
