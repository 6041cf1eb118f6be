"""What a daemon says that it holds, for tests that check it after each fault."""

import os
from pathlib import Path

from harness import TIMEOUT, wait_until


class Books:
    def __init__(self, pb, api):
        self.pb, self.api = pb, api

    def call(self, service, method, **fields):
        return self.send(service, method, getattr(self.pb, f"{method}Request")(**fields))

    def send(self, service, method, request):
        """The response, or the list of them for a stream."""
        stub = getattr(getattr(self.api, service), method)
        answer = stub(request, timeout=TIMEOUT, metadata=self.api.metadata)
        return list(answer) if hasattr(answer, "cancel") else answer

    def sessions(self):
        """Each session's messages, by its name, once no call is at work."""
        wait_until(lambda: self.call("admin", "GetStatus").active_requests == 0)
        listing = self.call("session", "ListSessions", all_apps=True).sessions
        whole = [self.call("session", "GetSession", session=one.id).session for one in listing]
        assert not any(session.busy for session in whole)
        return {
            session.name: ["".join(part.text for part in one.parts) for one in session.messages]
            for session in whole
        }

    def aliases(self):
        return {alias.name: alias.model for alias in self.call("model", "ListAliases").aliases}

    def delete_sessions(self):
        for session in self.call("session", "ListSessions", all_apps=True).sessions:
            self.call("session", "DeleteSession", session=session.id)

    def assert_all_is_given_back(self):
        self.delete_sessions()
        self.call("model", "UnloadModel", all=True)

        def held():
            status = self.call("admin", "GetStatus")
            return status.kv_used_bytes + status.weights_used_bytes + status.active_requests

        wait_until(lambda: held() == 0)


def descriptors_of(daemon):
    return len(os.listdir(Path("/proc", str(daemon.process.pid), "fd")))
