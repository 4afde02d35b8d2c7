"""The choices for `--scale`."""

from typing import TYPE_CHECKING

import shoalwork as sw
from shoalwork.errors import InputError
from shoalwork.job.methods.options import Finite
from shoalwork.job.methods.record import Option, Options, Scaler

if TYPE_CHECKING:
    from shoalwork.algorithms.preprocessing.scaling import Scaling
    from shoalwork.algorithms.stats.column_stats import ColumnStats
    from shoalwork.algorithms.stats.ranges import Ranges
    from shoalwork.engine.block import Block, Step
    from shoalwork.engine.blocks import Blocks
    from shoalwork.job.config.settings import Settings

FEATURE_RANGE = Option("feature_range", tuple[Finite, Finite], "the range that each column is mapped to", "LOW,HIGH")
THRESHOLD = Option("threshold", Finite, "values above this become 1, and the rest 0", "X")


def _standard(blocks: Blocks[Block], stats: ColumnStats) -> Scaling:
    from shoalwork.algorithms.preprocessing.scaling import standard_scaling

    return standard_scaling(stats)


def _robust(blocks: Blocks[Block], stats: ColumnStats) -> Scaling:
    from shoalwork.algorithms.preprocessing.scaling import Scaling, median_and_spread

    median, interquartile_range = median_and_spread(blocks, stats, 0.25, 0.75)
    return Scaling.keeping_missing(median, 1 / interquartile_range)


def _min_max(ranges: Ranges, options: Options) -> Scaling:
    from shoalwork.algorithms.preprocessing.scaling import min_max_scaling

    return min_max_scaling(ranges, *options["feature_range"])


def _validate_min_max(options: Options, settings: Settings) -> Options:
    if options["feature_range"][0] >= options["feature_range"][1]:
        raise InputError("--feature-range needs its lower end first, as in --feature-range=-1,1.")
    return {}


def _max_abs(ranges: Ranges, options: Options) -> Scaling:
    from shoalwork.algorithms.preprocessing.scaling import max_abs_scaling

    return max_abs_scaling(ranges)


def _binarization(options: Options) -> Step:
    from shoalwork.algorithms.preprocessing.normalization import Binarization

    return Binarization(options["threshold"])


def _validate_binarize(options: Options, settings: Settings) -> Options:
    if settings.cyclic:
        raise InputError("--scale binarize would cut the circle of a --cyclic column. Drop one.")
    return {}


def _row_normalizer(norm: str) -> Scaler:
    def normalization() -> Step:
        from shoalwork.algorithms.preprocessing.normalization import Normalization

        return Normalization(norm)

    return Scaler(name=norm, after=normalization, estimator=lambda nonnegative: sw.Normalizer(norm))


RECORDS = (
    Scaler(name="auto", compresses=True, fit_spread=_standard, keeps_embeddings=True, estimator=None),
    Scaler(name="standard", fit_spread=_standard, estimator=lambda nonnegative: sw.StandardScaler()),
    Scaler(
        name="minmax",
        defaults={FEATURE_RANGE: (0.0, 1.0)},
        validate=_validate_min_max,
        fit_range=_min_max,
        estimator=lambda nonnegative: sw.MinMaxScaler(clip=nonnegative),
    ),
    Scaler(name="maxabs", fit_range=_max_abs, estimator=lambda nonnegative: sw.MaxAbsScaler()),
    Scaler(name="robust", fit_spread=_robust, estimator=lambda nonnegative: sw.RobustScaler()),
    *map(_row_normalizer, ("l1", "l2", "max")),
    Scaler(
        name="binarize",
        defaults={THRESHOLD: 0.0},
        validate=_validate_binarize,
        before=_binarization,
        estimator=lambda nonnegative: sw.Binarizer(),
    ),
    Scaler(name="none", estimator=lambda nonnegative: "passthrough"),
)
