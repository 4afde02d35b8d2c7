"""What each finished stage leaves in the staging folder, so that a job which was cut short can go on from there."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from shoalwork import __version__
from shoalwork.engine.filesystem import is_remote
from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import MACHINE_OPTIONS, Settings
from shoalwork.job.methods.kmeans import INIT, names_file
from shoalwork.job.methods.options import CLUSTERS
from shoalwork.job.model.records import load_arrays, save_arrays, step_from, step_record
from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.inputs import Inputs


def fingerprint_of(sources: Inputs, settings: Settings) -> str | None:
    """None if an input is a frame, of which nothing says whether it has changed."""
    starts = [Inputs([init])] if names_file(init := INIT.given(settings)) else []
    if None in (stamps := [own.stamps for own in (sources, *starts)]):
        return None
    options = {
        name: value
        for name, value in msgspec.structs.asdict(settings).items()
        if name not in (*MACHINE_OPTIONS, "out", "init")
    } | {"clusters": str(CLUSTERS.given(settings))}  # the command gives "9" where Python gives 9
    return hashlib.sha256(json.dumps([__version__, stamps, options, starts == [] and init]).encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    facts: dict[str, Any]
    arrays: dict[str, Array]
    steps: list[Any]


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    progress: Progress

    def save(self, stage: str, facts: dict[str, Any], arrays: dict[str, Array], steps: Sequence[Any] = ()) -> None:
        arrays = dict(arrays)
        records = [step_record(step, index, arrays) for index, step in enumerate(steps)]
        save_arrays(self.folder / f"{stage}.npz", arrays)
        told = {"warnings": self.progress.warnings, "facts": self.progress.facts}
        # The description comes last and appears whole, so its presence means that the stage is saved.
        final = self.folder / f"{stage}.json"
        draft = final if is_remote(final) else self.folder / "draft"
        draft.write_text(json.dumps({"facts": facts, "steps": records, "told": told}), "utf-8")
        if draft is not final:
            draft.replace(final)

    def load(self, stage: str) -> Checkpoint | None:
        if not (self.folder / f"{stage}.json").exists():
            return None
        saved, arrays = (
            json.loads((self.folder / f"{stage}.json").read_text("utf-8")),
            load_arrays(self.folder / f"{stage}.npz"),
        )
        steps = [step_from(record, index, arrays) for index, record in enumerate(saved["steps"])]
        self.progress.note(f"{stage}: resumed from an earlier attempt")
        self.progress.warnings[:] = dict.fromkeys((*self.progress.warnings, *saved["told"]["warnings"]))
        self.progress.facts |= saved["told"]["facts"] | self.progress.facts
        self.progress.facts["resumed_after"] = stage
        return Checkpoint(saved["facts"], {name: array for name, array in arrays.items() if "." not in name}, steps)
