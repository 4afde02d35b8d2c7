"""The pipelines that `evaluate` compares, and fitting one of them on one fold."""

import ast
import time
from dataclasses import dataclass
from typing import Any

from sklearn import ensemble, metrics, neighbors, neural_network, svm, tree
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from shoalwork.errors import InputError, suggestion
from shoalwork.job.methods import REDUCERS, SCALERS
from shoalwork.kernels.arrays import Array
from shoalwork.tools.settings import EvaluateSettings

_MODELS = {
    "knn": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor),
    "svm": (svm.SVC, svm.SVR),
    "tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "mlp": (neural_network.MLPClassifier, neural_network.MLPRegressor),
}


@dataclass(frozen=True)
class Candidate:
    """One combination of preprocessing options that `evaluate` tries."""

    scale: str
    reduce: str
    components: int | float | None
    """A number of components, a fraction of the variance, or None if there is no reducer."""

    def pipeline(self, model: Any, settings: EvaluateSettings) -> Any:
        """Return an unfitted scikit-learn pipeline that imputes, scales, reduces, and ends in `model`."""
        reducer, make_scaler = REDUCERS.get(self.reduce), SCALERS[self.scale].estimator
        assert make_scaler
        # Test rows may fall below the training minimum, which NMF cannot take.
        steps = [SimpleImputer(keep_empty_features=True), make_scaler(bool(reducer and reducer.needs_nonnegative))]
        if reducer:
            defaults = {option.name: default for option, default in reducer.defaults.items()}
            options = defaults | {"components": self.components, "whiten": settings.whiten}
            steps.append(reducer.estimator(options, settings.seed))
        return make_pipeline(*steps, model)


def list_candidates(settings: EvaluateSettings) -> list[Candidate]:
    """Return every distinct combination of `--scale`, `--reduce` and `--components`, after checking those options.

    A fraction of the variance is combined only with the reducers that take one.
    """
    scales = settings.scale or ["none", "standard", "minmax", "robust"]
    reducers = settings.reduce or ["pca" if settings.components or settings.whiten else "none"]
    counts = [count for entry in settings.components or [0.95] for count in _parse_components(entry)]
    for scale in (scale for scale in scales if not SCALERS[scale].estimator):
        raise InputError(f"--scale {scale} belongs to run. Compare standard and robust instead.")
    if (settings.components and set(reducers) == {"none"}) or (settings.whiten and "pca" not in reducers):
        raise InputError("--components and --whiten need a reducer that takes them, such as --reduce pca.")
    needs_count = {name for name, reducer in REDUCERS.items() if not reducer.takes_ratio}
    if needs_count.intersection(reducers) and not any(isinstance(count, int) for count in counts):
        raise InputError("Reducers other than PCA need a count of components, as in --components 5.")
    combinations = (
        (scale, reducer, None if reducer == "none" else count)
        for scale in scales
        for reducer in reducers
        for count in counts
    )
    return [
        Candidate(*values)
        for values in dict.fromkeys(combinations)
        if values[1] not in needs_count or not isinstance(values[2], float)
    ]


def make_model(settings: EvaluateSettings, classify: bool) -> Any:
    """Return the unfitted scikit-learn classifier or regressor that `--model` and `--params` describe."""
    model = _MODELS[settings.model][not classify]()
    known = model.get_params()
    given = settings.params if isinstance(settings.params, dict) else _parse_params(settings.params or "")
    for name in given.keys() - known.keys():
        raise InputError(f"--params: {type(model).__name__} has no parameter {name!r}.{suggestion(name, known)}")
    return model.set_params(**({"random_state": settings.seed} if "random_state" in known else {}) | given)


def run_trial(pair: tuple[tuple[Any, Array, Array], tuple[Array, Array]], classify: bool) -> dict[str, float] | str:
    """Fit a pipeline on one split's training rows. Return its scores and time, or the reason that it failed.

    `pair` is `((pipeline, train, test), (rows, target))`, where `train` and `test` are indices of rows.
    """
    (pipeline, train, test), (rows, target) = pair
    try:
        start = time.perf_counter()
        fitted = clone(pipeline).fit(rows[train], target[train])
        seconds = time.perf_counter() - start
        train_predictions, test_predictions = fitted.predict(rows[train]), fitted.predict(rows[test])
    except ValueError as error:
        return " ".join(str(error).split())
    score = metrics.accuracy_score if classify else metrics.r2_score
    scores = {"test": score(target[test], test_predictions), "train": score(target[train], train_predictions)}
    if not classify:
        scores["mean_squared_error"] = metrics.mean_squared_error(target[test], test_predictions)
        scores["median_absolute_error"] = metrics.median_absolute_error(target[test], test_predictions)
    return scores | {"fit_seconds": seconds}


def _parse_components(entry: int | float | str) -> list[int | float]:
    """Expand one entry of `--components`: a count, a range such as "2..8", or a fraction of the variance."""
    low, dots, high = str(entry).partition("..")
    if low.isdecimal() and (high.isdecimal() or not dots) and 1 <= int(low) <= int(high or low):
        return list(range(int(low), int(high or low) + 1))
    if not dots and low.replace(".", "", 1).isdecimal() and 0 < float(low) < 1:
        return [float(low)]
    raise InputError(f"--components cannot hold {entry!r}: give counts, ranges such as 2..8, or shares such as 0.9.")


def _parse_params(text: str) -> dict[str, Any]:
    """Parse text such as "C=100, kernel=rbf", whose values are Python literals or bare words. No code is run."""
    try:
        call = ast.parse(f"model({text})", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            return {
                str(keyword.arg): getattr(keyword.value, "id", None) or ast.literal_eval(keyword.value)
                for keyword in call.keywords
            }
    except SyntaxError, ValueError:
        pass
    raise InputError(f"--params cannot be {text!r}: write it as in 'C=100, kernel=rbf, hidden_layer_sizes=(100, 100)'.")
