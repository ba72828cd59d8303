import re

import httpx


class Visitor(httpx.Client):
    """A browser without scripts."""

    def __init__(self, service, party=None):
        super().__init__(base_url=f"{service.url}/dashboard", trust_env=False, timeout=180)
        if party:
            assert self.submit("/sign-in", key=party.key.secret).status_code == 303

    def token(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/sign-in").text)[1]

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.token(), **fields})
