"""The speakers that a corpus manifest enrols."""

from spkdask.corpus.manifest import read_manifest
from spkdask.corpus.paths import resolve_path
from spkdask.corpus.rows import NO_CHANNEL, Findings, Row
from spkdask.errors import InputError


def enrolment_rows(
    manifest: str, channel: int | str | None
) -> dict[str, tuple[str | None, list[Row]]]:
    """Each model's stated gender and rows. `channel` is for rows that state none."""
    findings = Findings()
    models: dict[str, tuple[str | None, list[Row]]] = {}
    for row in read_manifest(resolve_path(".", manifest), None, None, findings):
        if row.role != "enrol":
            continue
        gender, own = models.get(row.model, (None, []))
        if not row.model.isprintable():
            findings.add(row.place, row.line, f"{row.model!r} is no name; give printable text")
        if gender and row.gender and gender != row.gender:
            findings.add(row.place, row.line, f"{row.model} has another gender above; correct one")
        if row.channel == NO_CHANNEL and channel is not None:
            row = row._replace(channel=channel)  # type: ignore[arg-type]
        own.append(row)
        models[row.model] = gender or row.gender or None, own
    if findings.problems:
        raise InputError(*findings.problems)
    if not models:
        raise InputError(f"{manifest}: has no rows to enrol; give some that role")
    return models
