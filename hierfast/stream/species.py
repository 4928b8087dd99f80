"""Reconcile many species in one run."""

import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hierfast.core.files import FilePath, open_output
from hierfast.errors import InputError, examples
from hierfast.io.species import read_constraints, read_species
from hierfast.methods import Method
from hierfast.ontology import Ontology
from hierfast.stream.reconcile import Progress, Transfer
from hierfast.transforms.propagate import slim_terms
from hierfast.transforms.violations import Tally

logger = logging.getLogger(__name__)

_LEDGER = ".hierfast-unfinished.json"


def reconcile_species(
    listing: FilePath,
    folder: FilePath,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    constraints: FilePath | Mapping[Any, Iterable[str]] | None = None,
    resume: bool = False,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Tally]:
    """Run `reconcile_file` on each species' file, into a file of that name in `folder`.

    A run that was cut short skips the species that it had finished.

    Parameters
    ----------
    listing : path
        A folder of files, or a manifest with rows of ``file taxon``.
    folder : path
    constraints : path or mapping, optional
        The terms that each taxon cannot have: rows of ``taxon term``. Without a
        manifest, a file's name must hold its taxon, as ``team_1_9606.tsv`` does.

    The other parameters are those of `reconcile_file`.
    """
    everyone, folder = read_species(listing), Path(folder)
    if isinstance(constraints, Mapping):
        forbidden = {str(taxon): list(terms) for taxon, terms in constraints.items()}
    else:
        forbidden = {} if constraints is None else read_constraints(constraints)
    taxa = {species: species.taxon_among(forbidden) for species in everyone}
    free = [species.path.name for species in everyone if taxa[species] not in forbidden]
    if forbidden and len(free) == len(everyone):
        raise InputError(
            f"No file is of a constrained taxon ({examples(forbidden)}). Put the taxon in each "
            "file's name, or use a manifest."
        )
    if forbidden and free:
        logger.warning("No terms are forbidden for %s.", examples(free))
    if any((folder / it.path.name).resolve() == it.path.resolve() for it in everyone):
        raise InputError(f"The results would replace the scores in {folder}. Name another folder.")

    folder.mkdir(parents=True, exist_ok=True)
    ledger = folder / _LEDGER
    finished = json.loads(ledger.read_text()) if ledger.exists() else {}
    for_all = tuple(options.pop("forbidden_terms", ()))
    for species in everyone:
        listed = forbidden.get(taxa[species] or "")
        own = slim_terms(ontology, listed, f"The constraints of {species.name}") if listed else ()
        output = folder / species.path.name
        transfer = Transfer.of(
            species.path,
            output,
            ontology,
            method,
            forbidden_terms=for_all + own,
            is_part=True,
            **options,
        )
        run = transfer.fingerprints
        if not (output.exists() and run and finished.get(species.name, {}).get("run") == run):
            if resume and species.name in finished:
                raise InputError(
                    f"Cannot resume: {output} came from another run. Leave out --resume."
                )
            finished[species.name] = {
                "run": run,
                "tally": vars(transfer.run(resume, client, progress)),
            }
            with open_output(ledger) as stream:
                stream.write(json.dumps(finished).encode())
    ledger.unlink()
    tallies = {species.name: Tally(**finished[species.name]["tally"]) for species in everyone}
    if bans := transfer.pipeline.bans:
        bans.require_matches(sum(tally.n_restricted for tally in tallies.values()))
    return tallies
