"""Estimators of scikit-learn, LightGBM and XGBoost, trained on made-up data and converted."""

from __future__ import annotations

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx.common import data_types as types
from sklearn import (
    compose,
    ensemble,
    feature_extraction,
    gaussian_process,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

ROWS = 120
OPSETS = {"": 18, "ai.onnx.ml": 3}
WORDS = ["apple", "pear", "plum", "lemon", "melon", "grape", "cherry", "peach", "mango", "of"]


@dataclasses.dataclass
class Conversion:
    model: onnx.ModelProto
    estimator: Any
    data: Any  # as the estimator takes it
    feeds: dict[str, Any]  # the same, as the model does


def table(missing: bool = False, wide: bool = True) -> tuple[Any, Any]:
    """Features, with `wide` on very different scales, and a score that depends on all of them."""
    random = np.random.default_rng(0)
    normal = random.normal(size=(ROWS, 4))
    x = normal * [1, 15, 0.01, 9000] + [0, 45, 0.2, 52000] if wide else normal
    if missing:
        x = np.where(random.random(x.shape) < 0.1, np.nan, x)
    return x.astype(np.float32), normal @ [1, -1, 0.7, 0.5] + random.normal(size=ROWS) / 2


def target(score: Any, kind: str) -> Any:
    third = np.digitize(score, np.quantile(score, [1 / 3, 2 / 3]))
    return {
        "value": score,
        "values": np.stack([score, score**2], 1),
        "two": (score > 0).astype(np.int64),
        "three": third,
        "two words": np.where(score > 0, "yes", "no"),
        "three words": np.array(["low", "mid", "high"])[third],
    }[kind]


def _convert(estimator: Any, inputs: list[Any], **options: Any) -> onnx.ModelProto:
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    settings = {"target_opset": OPSETS, "options": {id(last): options} if options else None}
    return skl2onnx.convert_sklearn(estimator, "model", inputs, **settings)


def numeric(
    estimator: Any, kind: str, missing: bool = False, wide: bool = True, **options: Any
) -> Conversion:
    x, score = table(missing, wide)
    estimator.fit(x, target(score, kind))
    library = type(estimator).__module__.split(".")[0]
    if library == "sklearn":
        model = _convert(estimator, [("x", types.FloatTensorType([None, 4]))], **options)
    else:
        convert = getattr(onnxmltools, f"convert_{library}")
        model = convert(estimator, initial_types=[("x", BoosterInput([None, 4]))], **options)
    return Conversion(model, estimator, x, {"x": x})


def columns(estimator: Any, kind: str, encoder: Any) -> Conversion:
    """A data frame with missing numbers and two kinds of category; each column is an input."""
    x, score = table(missing=True)
    frame = pd.DataFrame({"age": x[:, 1], "income": x[:, 3]})
    frame["city"] = np.array(["Oslo", "Lima", "Pune"], object)[target(score + x[:, 0], "two") * 2]
    frame.loc[::5, "city"] = "Lima"
    frame["plan"] = np.array([10, 20, 50])[np.arange(ROWS) % 3]
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    parts = [("n", numbers, ["age", "income"]), ("c", encoder, ["city"]), ("p", encoder, ["plan"])]
    pipeline = make_pipeline(compose.ColumnTransformer(parts), estimator)
    pipeline.fit(frame, target(score, kind))
    kinds = [types.FloatTensorType] * 2 + [types.StringTensorType, types.Int64TensorType]
    inputs = [(name, each([None, 1])) for name, each in zip(frame, kinds, strict=True)]
    feeds = {name: frame[[name]].to_numpy() for name in frame}
    return Conversion(_convert(pipeline, inputs), pipeline, frame, feeds)


def text(vectorizer: Any, estimator: Any) -> Conversion:
    random = np.random.default_rng(0)
    lines = np.array([" ".join(random.choice(WORDS, 6)).capitalize() + "." for _ in range(ROWS)])
    pipeline = make_pipeline(vectorizer, estimator)
    pipeline.fit(lines, [int("plum" in line) for line in lines])
    model = skl2onnx.convert_sklearn(
        pipeline,
        "model",
        [("text", types.StringTensorType([None, 1]))],
        target_opset=OPSETS,
        options={id(vectorizer): {"locale": "C"}},
    )
    return Conversion(model, pipeline, lines, {"text": lines.astype(object)[:, None]})


def records(estimator: Any) -> Conversion:
    """The model takes one dictionary."""
    x, score = table()
    rows = [dict(zip(("z", "age", "rate", "income"), map(float, row), strict=True)) for row in x]
    pipeline = make_pipeline(feature_extraction.DictVectorizer(sparse=False), estimator)
    pipeline.fit(rows, score)
    kind = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    return Conversion(_convert(pipeline, [("row", kind)]), pipeline, rows[:1], {"row": rows[0]})


def categories() -> Conversion:
    """The first column holds codes, which the trees test for equality."""
    x, score = table()
    x[:, 0] = np.argsort(np.argsort(score)) // 15 * 5 % 8
    estimator = lightgbm.LGBMRegressor(**LIGHT, min_data_per_group=5, cat_smooth=1)
    estimator.fit(x, score, categorical_feature=[0])
    model = onnxmltools.convert_lightgbm(estimator, initial_types=[("x", BoosterInput([None, 4]))])
    return Conversion(model, estimator, x, {"x": x})


def scaled(estimator: Any) -> Any:
    return make_pipeline(preprocessing.StandardScaler(), estimator)


FEW: dict[str, Any] = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 5, "n_jobs": 1}
EXTREME = FEW | {"n_jobs": 1}
TEXT = feature_extraction.text

RECIPES: dict[str, Callable[[], Conversion]] = {
    "tree": lambda: numeric(tree.DecisionTreeClassifier(max_depth=4, random_state=0), "two"),
    "forest": lambda: numeric(ensemble.RandomForestClassifier(**FEW), "two", zipmap=False),
    "forest_of_words": lambda: numeric(ensemble.RandomForestClassifier(**FEW), "three words"),
    "forest_of_two_words": lambda: numeric(
        ensemble.ExtraTreesClassifier(4, random_state=0), "two words"
    ),
    "forest_regressor": lambda: numeric(ensemble.RandomForestRegressor(**FEW), "values"),
    "boosting": lambda: numeric(ensemble.GradientBoostingClassifier(**FEW), "two"),
    "boosting_raw": lambda: numeric(
        ensemble.GradientBoostingClassifier(**FEW), "two", raw_scores=True, zipmap=False
    ),
    "boosting_of_three": lambda: numeric(ensemble.GradientBoostingClassifier(**FEW), "three"),
    "boosting_regressor": lambda: numeric(ensemble.GradientBoostingRegressor(**FEW), "value"),
    "logistic": lambda: numeric(scaled(linear_model.LogisticRegression()), "two words"),
    "logistic_of_three": lambda: numeric(scaled(linear_model.LogisticRegression()), "three"),
    "ridge": lambda: numeric(scaled(linear_model.Ridge()), "values"),
    "linear_svc": lambda: numeric(svm.LinearSVC(), "three", wide=False),
    "svc": lambda: numeric(scaled(svm.SVC()), "two"),
    "svc_of_three": lambda: numeric(scaled(svm.SVC(kernel="poly")), "three words"),
    "svc_probabilities": lambda: numeric(scaled(svm.SVC(probability=True, random_state=0)), "two"),
    "svc_three_probabilities": lambda: numeric(
        scaled(svm.SVC(kernel="sigmoid", probability=True, random_state=0)), "three"
    ),
    "svr": lambda: numeric(scaled(svm.SVR()), "value"),
    "one_class_svm": lambda: numeric(scaled(svm.OneClassSVM()), "value"),
    "perceptron": lambda: numeric(
        scaled(neural_network.MLPClassifier(8, max_iter=20, random_state=0)), "three"
    ),
    "neighbours": lambda: numeric(scaled(neighbors.KNeighborsClassifier()), "three", optim="cdist"),
    "gaussian_process": lambda: numeric(
        gaussian_process.GaussianProcessRegressor(alpha=3), "value", wide=False
    ),
    "normalized_bayes": lambda: numeric(
        make_pipeline(preprocessing.Normalizer("l1"), naive_bayes.GaussianNB()), "two", wide=False
    ),
    "power_transform": lambda: numeric(
        make_pipeline(preprocessing.PowerTransformer(), linear_model.Lasso(0.1)),
        "value",
        wide=False,
    ),
    "one_hot": lambda: columns(
        linear_model.LogisticRegression(), "two", preprocessing.OneHotEncoder()
    ),
    "ordinal": lambda: columns(
        ensemble.RandomForestRegressor(**FEW), "value", preprocessing.OrdinalEncoder()
    ),
    "tf_idf": lambda: text(TEXT.TfidfVectorizer(), linear_model.LogisticRegression()),
    "word_pairs": lambda: text(
        TEXT.CountVectorizer(ngram_range=(1, 2)), naive_bayes.MultinomialNB()
    ),
    "dictionary": lambda: records(tree.DecisionTreeRegressor(max_depth=4, random_state=0)),
    "lightgbm": lambda: numeric(lightgbm.LGBMClassifier(**LIGHT), "two", missing=True),
    "lightgbm_of_three": lambda: numeric(lightgbm.LGBMClassifier(**LIGHT), "three", zipmap=False),
    "lightgbm_regressor": lambda: numeric(lightgbm.LGBMRegressor(**LIGHT), "value", missing=True),
    "lightgbm_categories": categories,
    "xgboost": lambda: numeric(xgboost.XGBClassifier(**EXTREME), "two", missing=True),
    "xgboost_of_three": lambda: numeric(xgboost.XGBClassifier(**EXTREME), "three"),
    "xgboost_regressor": lambda: numeric(xgboost.XGBRegressor(**EXTREME), "value"),
}


# Their converters declare one label for any number of rows, or one target for several.
MISDECLARED = ("lightgbm", "lightgbm_of_three", "forest_regressor")


@functools.cache
def as_converted(name: str) -> Conversion:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return RECIPES[name]()


def convert(name: str) -> Conversion:
    """A conversion with a model of the caller's own."""
    conversion = as_converted(name)
    model = copy.deepcopy(conversion.model)
    return dataclasses.replace(conversion, model=model)
