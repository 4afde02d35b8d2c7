"""What every stage is given."""

from dataclasses import dataclass
from typing import Any

from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import Common
from shoalwork.job.runtime.checkpoints import Checkpoints
from shoalwork.job.runtime.folder import Staging


@dataclass(frozen=True)
class Job[SettingsType: Common]:
    """A `run` or `predict` that is under way."""

    inputs: list[Any]
    """The paths or frames, as the user gave them."""
    settings: SettingsType
    staging: Staging
    """Where the result is put together, and where scratch files go."""
    progress: Progress

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.staging.scratch, self.progress)
