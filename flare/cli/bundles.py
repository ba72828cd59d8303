"""Saving a bundle, and laying out its check for a person."""

from pathlib import Path

from flare.cli.terminal import say, show_fields
from flare.client import Client
from flare.evidence.records import format_time
from flare.evidence.report import Outcome, Report
from flare.files import write_atomically
from flare.formats.reading import spelled

_STYLES = {Outcome.PASSED: "green", Outcome.FAILED: "bold red", Outcome.SKIPPED: "yellow"}


def save_evidence(client: Client, verification_id: str, folder: Path) -> dict[str, Path]:
    # The key comes first: a bundle verifies under older keys, but not by itself under newer ones.
    key = client.get_log()["public_key"].encode()
    files = {"bundle": folder / "bundle.json", "key": folder / "service.pub"}
    write_atomically(files["bundle"], client.get_bundle(verification_id))
    write_atomically(files["key"], key)
    return files


def show_report(report: Report) -> None:
    for check in report.checks:
        outcome = check.outcome.replace("_", " ")
        line = f"{check.number:>2} {check.name:<12} {outcome:<7} {check.detail}"
        say(line.rstrip(), _STYLES.get(check.outcome, "dim"))
    say("")
    if failed := report.failed:
        say(f"The evidence does not hold: check {failed.number}, {failed.name}, fails.", "bold red")
    if shown := report.established:
        suspect = shown.acceptance.suspect
        how = {
            "Policy read as": spelled(shown.registration.policy.reading or {}),
            "Suspect read as": suspect.policy and spelled(suspect.policy.reading or {}),
            "Device": shown.verdict.device,
        }
        show_fields(
            {
                "Verdict": shown.verdict.finding.get("verdict"),
                "Reason": shown.verdict.finding.get("reason"),
                "Owner": shown.registration.owner,
                "Registered": format_time(shown.registered_at),
                "Policy": shown.registration.policy.file,
                "Suspect": suspect.policy.file if suspect.policy else suspect.endpoint,
                **{name: text for name, text in how.items() if text},
            }
        )
        say("")
        say("The evidence holds.", "bold green")
        for note in shown.notes:
            say(note)
