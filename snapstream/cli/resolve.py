"""`snapstream resolve`: which records of some files are the same thing, without Kafka."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapstream.cli.options import IdColumn
from snapstream.errors import InputError

if TYPE_CHECKING:
    from snapstream.resolver.inputs import Source
    from snapstream.resolver.record import Verdict

commands = typer.Typer()


@commands.command()
def resolve(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Tables of records, or .npy or .npz files of vectors. Each is a source, named by its file "
            "name up to the first dot.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The CSV file for source,id,entity, or a .nt or .ttl file."),
    ] = None,
    distinct: Annotated[
        bool, typer.Option("--distinct", help="No file holds a duplicate of its own.")
    ] = False,
    verdicts: Annotated[
        list[Path] | None,
        typer.Option(help="A review with `same` filled in as yes or no. Repeat it for more."),
    ] = None,
    review: Annotated[
        Path | None, typer.Option(help="The CSV file for the 20 pairs whose answers would teach most.")
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(help="The probability above which records match. Raise it for fewer wrong merges."),
    ] = 0.5,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="A field to leave out. Repeat it for more.")
    ] = None,
    explain: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SOURCE/ID SOURCE/ID", help="Say why these two records match, or do not."),
    ] = None,
    id_column: IdColumn = None,
) -> None:
    """Find which records are the same thing, with no labels and no Kafka, and print a summary."""
    from snapstream import progress
    from snapstream.resolver.inputs import read_sources
    from snapstream.resolver.offline import ResolvedTables
    from snapstream.resolver.verdict_tables import find_record, read_verdicts

    gc.disable()  # Searching the many records for cycles, which they do not have, takes a tenth of the time.
    answered = [path.resolve() for path in verdicts or ()]
    _check_outputs([path.resolve() for path in files], answered, output, review)
    with progress.shown():
        sources = read_sources(files, distinct, id_column)
        answers = read_verdicts(verdicts or (), sources)
        if review and review.is_file() and review.resolve() not in answered:
            _check_no_answer_is_lost(review, answers, sources)
        for id in explain or ():
            find_record(id, sources)
        resolved = ResolvedTables(sources, answers, threshold, ignore or [])

    lines = [f"{resolved.explain(*explain)}\n{resolved.outcome(*explain)}" if explain else str(resolved), ""]
    if output:
        resolved.write(output)
        lines.append(f"Wrote each record's entity to {output}.")
    elif not explain:
        lines.append("To keep each record's entity, add -o entities.csv.")
    if review:
        count = resolved.write_review(review, with_verdicts=review.resolve() in answered)
        lines.append(
            f"Wrote {count} pairs to {review}. Fill in `same` as yes or no, and add --verdicts {review}."
        )
    print("\n".join(lines).rstrip(), file=sys.stderr if output == Path("/dev/stdout") else sys.stdout)


def _check_outputs(files: list[Path], verdicts: list[Path], output: Path | None, review: Path | None) -> None:
    from snapstream.files.rdf import is_rdf

    for flag, path, taken in (("-o", output, [*files, *verdicts]), ("--review", review, files)):
        if path is None:
            continue
        if path.resolve() in taken:
            raise InputError(f"{path} is an input of this command; give {flag} another file.")
        if path.suffix.lower() in (".parquet", ".xlsx", ".gz", ".jsonl", ".tsv") and not (
            flag == "-o" and is_rdf(path)
        ):
            raise InputError(f"{flag} writes CSV, which {path} would not be taken for; name it .csv.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"{path} cannot be written; give {flag} a file in a folder that exists.")
    if output and review and output.resolve() == review.resolve():
        raise InputError(f"-o and --review both name {output}; give each a file of its own.")


def _check_no_answer_is_lost(review: Path, answers: "list[Verdict]", sources: "list[Source]") -> None:
    from snapstream.resolver.verdict_tables import answered_pairs

    known = {frozenset((verdict.a, verdict.b)) for verdict in answers}
    if answered_pairs(review, sources) - known:
        raise InputError(
            f"{review} holds answers that would be lost; add --verdicts {review}, or review in another file."
        )
