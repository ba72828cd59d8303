"""The people of a dispute, for tests of cases and of the dashboard."""

import pytest

from tests.app.harness import COPY, ENV, Party

AWKWARD = "<script>alert(1)</script>\"'&{{7*7}}=1+1%_"


class Court:
    """Every name holds markup, quotes and a formula. The accused registered first."""

    def __init__(self, service):
        roles = ["owner", "owner", "judge", "judge", "admin"]
        self.people = [Party(service, role, f"={n}{AWKWARD}\n") for n, role in enumerate(roles)]
        self.accuser, self.accused, self.judge, self.second_judge, self.admin = self.people
        self.theirs = self.accused.register(COPY, name=AWKWARD)
        self.ours = self.accuser.register(name=AWKWARD)
        self.suspect = self.accuser.client.add_suspect(COPY, env=ENV, name=AWKWARD)

    def open(self, suspect=None, fingerprints=None, *, title=AWKWARD, joined=True):
        case_id = self.accuser.client.open_case(
            (fingerprints or self.ours)["id"],
            (suspect or self.suspect)["id"],
            title=title,
            statement=f"{AWKWARD}\nA second line.",
        )["id"]
        self.admin.client.assign_judge(case_id, self.judge.id)
        if joined:
            self.accused.client.join_case(self.judge.client.invite_accused(case_id)["link"])
        return case_id

    def verify(self, case_id, target="suspect"):
        for verification in self.judge.client.verify_in_case(case_id, target=target):
            self.judge.client.wait(verification["job"]["id"])
        return self.judge.client.get_case(case_id)


@pytest.fixture(scope="session")
def court(service):
    assembled = Court(service)
    yield assembled
    for person in assembled.people:
        person.close()
