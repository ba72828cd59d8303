import re

import httpx


class Visitor(httpx.Client):
    """A browser without scripts."""

    def __init__(self, service, party=None):
        super().__init__(base_url=f"{service.url}/dashboard", trust_env=False, timeout=180)
        self.party = party

    def __enter__(self):
        super().__enter__()
        if self.party:
            assert self.submit("/sign-in", key=self.party.key.secret).status_code == 303
        return self

    def token(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/sign-in").text)[1]

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.token(), **fields})
