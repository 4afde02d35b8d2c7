"""Checkpoints: what each finished stage saves in the staging folder, so that an interrupted job can resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from shoalwork import __version__
from shoalwork.engine.filesystem import as_path, is_remote
from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import MACHINE_OPTIONS, Settings
from shoalwork.job.methods.kmeans import INIT, names_file
from shoalwork.job.methods.options import CLUSTERS
from shoalwork.job.model.records import load_arrays, save_arrays, step_from_record, step_record
from shoalwork.job.runtime.publishing import SUMMARY
from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.inputs import Inputs


def job_fingerprint(sources: Inputs, settings: Settings) -> str | None:
    """Return a hash of all that determines a job's result: the version, the input files and the options.

    A job resumes only from checkpoints with the same fingerprint. It is None if an input is a frame, since nothing
    says whether a frame has changed.
    """
    init_inputs = [Inputs([init])] if names_file(init := INIT.given(settings)) else []
    if None in (stamps := [inputs.stamps for inputs in (sources, *init_inputs)]):
        return None
    earlier = settings.from_ and (as_path(settings.from_) / SUMMARY).read_text("utf-8")
    options = {
        name: value
        for name, value in msgspec.structs.asdict(settings).items()
        if name not in (*MACHINE_OPTIONS, "out", "init")
    } | {"clusters": str(CLUSTERS.given(settings))}  # the command gives "9" where Python gives 9
    parts = [__version__, stamps, options, init_inputs == [] and init, earlier]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """What one stage saved."""

    facts: dict[str, Any]
    """Values that JSON can hold."""
    arrays: dict[str, Array]
    steps: list[Any]
    """Fitted objects whose classes have a tag, as in a saved model."""


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints of one job, as `STAGE.json` and `STAGE.npz` in `folder`."""

    folder: Path
    progress: Progress

    def save(self, stage: str, facts: dict[str, Any], arrays: dict[str, Array], steps: Sequence[Any] = ()) -> None:
        """Save a stage's outcome, together with the job's warnings and summary entries so far.

        The names in `arrays` must have no dot, which marks the arrays of `steps`.
        """
        arrays = dict(arrays)
        records = [step_record(step, index, arrays) for index, step in enumerate(steps)]
        save_arrays(self.folder / f"{stage}.npz", arrays)
        progress_state = {"warnings": self.progress.warnings, "facts": self.progress.facts}
        # The JSON file is written last and atomically, so its presence means that the stage is saved.
        final = self.folder / f"{stage}.json"
        draft = final if is_remote(final) else self.folder / "draft"
        draft.write_text(json.dumps({"facts": facts, "steps": records, "told": progress_state}), "utf-8")
        if draft is not final:
            draft.replace(final)

    def load(self, stage: str) -> Checkpoint | None:
        """Return what `stage` saved, or None, and restore the warnings and summary entries that were saved with it."""
        if not (self.folder / f"{stage}.json").exists():
            return None
        saved, arrays = (
            json.loads((self.folder / f"{stage}.json").read_text("utf-8")),
            load_arrays(self.folder / f"{stage}.npz"),
        )
        steps = [step_from_record(record, index, arrays) for index, record in enumerate(saved["steps"])]
        self.progress.note(f"{stage}: resumed from an earlier attempt")
        self.progress.warnings[:] = dict.fromkeys((*self.progress.warnings, *saved["told"]["warnings"]))
        self.progress.facts |= saved["told"]["facts"] | self.progress.facts
        self.progress.facts["resumed_after"] = stage
        return Checkpoint(saved["facts"], {name: array for name, array in arrays.items() if "." not in name}, steps)
