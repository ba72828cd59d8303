"""A case, laid out for a terminal."""

from flare.cli.service.connection import Columns, Record
from flare.cli.service.views import show_verification
from flare.cli.terminal import quote, say, show_fields, show_table


def _name(person: Record | None) -> str:
    return " ".join(person["name"].split()) if person else "none yet"


CASE_COLUMNS: Columns = {
    "Case": lambda case: case["id"],
    "Title": lambda case: case["title"],
    "Accuser": lambda case: _name(case["accuser"]),
    "Accused": lambda case: _name(case["accused"]),
    "Judge": lambda case: _name(case["judge"]),
    "State": lambda case: (case["outcome"] or case["state"]).replace("_", " "),
}


def show_summary(case: Record) -> None:
    show_fields({heading: cell(case) for heading, cell in CASE_COLUMNS.items()})


def show_case(case: Record) -> None:
    show_summary(case)
    say("")
    for filing in case["filings"]:
        if filing["text"] and filing["step"] != "assigned":
            say(
                f"{filing['step'].replace('_', '-').capitalize()} by {_name(filing['by'])}:", "bold"
            )
            quote(filing["text"])
    say("")
    say(f"The {case['registered_first']} has the first registration in this case.")
    for warning in case["warnings"]:
        say(warning["text"], "yellow")
    say("")
    for trial in case["verifications"]:
        show_verification(trial["verification"], suspect=trial["direction"].replace("_", " "))
    if history := case["history"]:
        _show_history(history)
    for ruling in case["rulings"]:
        say(f"Ruled {ruling['outcome'].replace('_', ' ')}, by {_name(ruling['judge'])}:", "bold")
        quote(ruling["reasons"])


def _show_history(history: Record) -> None:
    show_fields(
        {
            "Policies that the accuser has registered": history["registered_policies"],
            "Other suspects that they tried": history["other_suspects"],
        }
    )
    rows = [
        (
            attempt["created_at"][:16].replace("T", " "),
            attempt["by"]["name"] if attempt["by"] else "someone else",
            "yes" if attempt["in_case"] else "no",
            attempt["verdict"] or attempt["state"],
        )
        for attempt in history["attempts"]
    ]
    if rows:
        show_table(("Attempt (UTC)", "By", "In this case", "Result"), rows)
