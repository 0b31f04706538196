"""Exports the small programs of `npm run check:programs`: everyday code whose control flow depends on its data.

    python scripts/export_programs.py FOLDER

Each becomes NAME.onnx, and NAME.json with the inputs of several calls. It needs torch, onnx, onnxscript, scikit-learn,
skl2onnx, onnxmltools, xgboost and lightgbm, and skips the programs that FOLDER already has.
"""

import json
import logging
import sys
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import pandas
import torch
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import cluster, compose, ensemble, impute, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

random = np.random.default_rng(0)

# Each function takes scores [n] and rows [n, 4]. A score above 0 is a hit.


def hits(s, x):
    return x[s > 0]


def squeezed_hits(s, x):
    return (s > 0).nonzero().squeeze()


def rows_of_squeezed_hits(s, x):
    return x[(s > 0).nonzero().squeeze()] * 2


def hits_against_all(s, x):
    return s[s > 0][:1].sum() + s[s > 0][:, None] - s[None]


def one_hit_stretches(s, x):
    return torch.cat([s[s > 0], s[:1]])[:-1][:1].repeat(2).sum() + x * torch.cat([s[s > 0], s[:1]])[:1]


def masked_mean(s, x):
    return x[s > 0].sum(0) / (s > 0).sum().clamp(min=1)


def masked_write(s, x):
    y = x.clone()
    y[s > 0] = x[s > 0] * 3
    return y


def coordinates(s, x):
    rows, columns = torch.where(x * (s > 0)[:, None] > 0.2)
    return rows * 4 + columns


def pairwise(s, x):
    kept = x[s > 0]
    return (kept[:, None] - kept[None]).abs().sum(2)


def sorted_hits(s, x):
    return x[s > 0][s[s > 0].argsort(descending=True)]


def classes_present(s, x):
    return torch.unique(x[s > 0].argmax(1), return_counts=True)


def prefix(s, x):
    return x[: (s > 0).sum()]


def suffix(s, x):
    return x[-(s > 0).sum() - 1 :]


def counting(s, x):
    return torch.arange((s > 0).sum()) * s.max()


def padded(s, x):
    kept = x[s > 0]
    return torch.cat([kept, x.new_zeros(x.shape[0] - kept.shape[0], 4)])


def repeated(s, x):
    return torch.repeat_interleave(x, (s > 0).long() * 2, dim=0)


def best(s, x):
    return s.topk(torch.clamp((s > 0).sum(), max=3))[0]


def flattened(s, x):
    kept = x[s > 0]
    return kept.reshape(kept.shape[0] * 2, 2).flip(0)


def chosen_by_cond(s, x):
    return torch.cond((s > 0).sum() > 1, lambda x: x.sin(), lambda x: x.cos(), (x,))


def halved_by_while_loop(s, x):
    return torch.while_loop(lambda n, y: n > 0, lambda n, y: (n - 1, y / 2), ((s > 0).sum(), x))[1]


def early_exit(s, x):
    if bool((s > 0).any()):
        return x[s > 0].mean(0)
    return x[:0]


def rank_by_branch(s, x):
    kept = x[s > 0]
    if kept.size(0) == 1:
        kept = kept[0]
    return kept + 1


def collected(s, x):
    found = [x[0]]
    for i in range(s.size(0)):
        if bool(s[i] > 0):
            found.append(x[i] * s[i])
    return torch.stack(found)


def ragged(s, x):
    parts = [x[:1].flatten()]
    for i in range(int((s > 0).sum())):
        parts.append(x[: i + 1, : i + 1].flatten())
    return torch.cat(parts)


def overwritten(s, x):
    levels = [x, x[:2], x[:1, :2]]
    for i in range(int((s > 0).sum())):
        levels[i % 3] = levels[i % 3] * 2.0
    return levels[0].sum() + levels[1].sum() + levels[2].sum()


def pyramid(s, x):
    total = x.sum()
    levels = [x, x[::2, ::2], x[::4, ::4]]
    for i in range(int((s > 0).sum().clamp(max=3))):
        total = total + levels[i].max() * levels[i].mean()
    return total


def greedy_suppression(s, x):
    order = s.argsort(descending=True)[: int((s > 0).sum())]
    kept = order[:0]
    while order.numel() > 0:
        kept = torch.cat([kept, order[:1]])
        order = order[1:][(x[order[1:]] - x[order[0]]).abs().sum(1) > 2.5]
    return kept


def until_converged(s, x):
    y = s.clamp(min=0) * 9
    while bool(y.max() > 0.5):
        y = y / 2
    return y


def growing_state(s, x):
    state = x[0, :1]
    for i in range(int((s > 0).sum())):
        state = state + x[i]
    return state


def windows(s, x):
    start = 0
    total = x[0] * 0
    for i in range(int((s > 0).sum())):
        total = total + x[start : start + i + 2].sum(0)
        start = start + i + 2
    return total


def by_class(s, x):
    labels = x.argmax(1)
    parts = [s[:0]]
    for c in range(4):
        own = s[(labels == c) & (s > 0)]
        if own.numel() > 0:
            parts.append(own.sort()[0][-2:])
    return torch.cat(parts)


def split_by_count(s, x):
    count = int((s > 0).sum())
    first, rest = x.split([count, x.size(0) - count])
    return torch.cat([rest, first * 2])


def decoded(s, x):
    tokens = s.argmax().reshape(1)
    for _ in range(int((s > 0).sum()) * 2):
        following = x[tokens].sum(0).argmax().reshape(1)
        tokens = torch.cat([tokens, following])
        if bool(following[0] == 0):
            break
    return tokens


def nested(s, x):
    total = x[0, 0]
    for i in range(s.size(0)):
        if bool(s[i] > 0):
            for j in range(i + 1):
                total = total + x[j][x[j] > 0].sum()
    return total


BY_BOTH = [hits, hits_against_all, masked_mean, coordinates, pairwise, sorted_hits, counting, padded, flattened]
EXPORTS = {
    "traced": [
        *BY_BOTH,
        *[squeezed_hits, rows_of_squeezed_hits, one_hit_stretches, masked_write, classes_present, prefix, suffix],
        *[repeated, best],
    ],
    "dynamo": [*BY_BOTH, chosen_by_cond, halved_by_while_loop],
    "scripted": [
        *[early_exit, rank_by_branch, collected, ragged, overwritten, pyramid, greedy_suppression, until_converged],
        *[growing_state, windows, by_class, split_by_count, decoded, nested],
    ],
}


def detections(count, hit_count):
    scores = -random.uniform(0.1, 1, count)
    scores[random.permutation(count)[:hit_count]] *= -1
    return {"s": scores.astype("float32"), "x": random.normal(size=(count, 4)).astype("float32")}


def export_function(function, how, path):
    class Wrapper(torch.nn.Module):
        def forward(self, s, x):
            return function(s, x)

    calls = [detections(*each) for each in [(7, 4), (7, 0), (7, 1), (9, 5), (6, 1), (5, 2)]]
    sample = tuple(torch.from_numpy(each) for each in calls[0].values())
    if how == "dynamo":
        free = {0: torch.export.Dim("n")}
        torch.onnx.export(Wrapper().eval(), sample, path, dynamic_shapes=(free, free), external_data=False, verbose=False)
    else:
        model = torch.jit.script(function) if how == "scripted" else Wrapper()
        axes = {"s": {0: "n"}, "x": {0: "n"}}
        torch.onnx.export(model, sample, path, dynamo=False, input_names=["s", "x"], dynamic_axes=axes, opset_version=17)
    return calls


FEATURES = random.normal(size=(240, 5)).astype("float32")
TARGET = FEATURES[:, 0] * FEATURES[:, 1] + FEATURES[:, 2]
TWO, THREE = (TARGET > 0).astype("int64"), np.digitize(TARGET, [-0.5, 0.5])
NAMES = np.array(["low", "middle", "high"])[THREE]
GAPS = np.where(random.uniform(size=FEATURES.shape) < 0.15, np.nan, FEATURES).astype("float32")
WORDS = "the kiln glaze fire clay cool hot Jar bowl blue wood is a of naïve".split()
SENTENCES = np.array([" ".join(random.choice(WORDS, random.integers(1, 9))) + "." for _ in TARGET], dtype=object)
COLOURS = random.choice(["red", "green", "blue"], len(TARGET)).astype(object)

# A name, an estimator, its features and its target.
ESTIMATORS = [
    ("tree", tree.DecisionTreeClassifier(max_depth=6), FEATURES, NAMES),
    ("forest", ensemble.RandomForestClassifier(20, random_state=0), FEATURES, TWO),
    ("forest_of_three", ensemble.ExtraTreesClassifier(20, random_state=0), FEATURES, NAMES),
    ("forest_of_targets", ensemble.RandomForestRegressor(10, random_state=0), FEATURES, FEATURES[:, :2]),
    ("boosted", ensemble.GradientBoostingClassifier(n_estimators=20), FEATURES, TWO),
    ("adaboost", ensemble.AdaBoostClassifier(n_estimators=5), FEATURES, THREE),
    ("isolation", ensemble.IsolationForest(n_estimators=3, random_state=0), FEATURES, None),
    ("logistic", make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()), FEATURES, NAMES),
    ("imputed", make_pipeline(impute.SimpleImputer(), preprocessing.Normalizer(), linear_model.Ridge()), GAPS, TARGET),
    ("binned", make_pipeline(preprocessing.KBinsDiscretizer(encode="onehot-dense"), linear_model.SGDClassifier("log_loss")), FEATURES, TWO),
    ("machine", svm.SVC(), FEATURES, THREE),
    ("calibrated", CalibratedClassifierCV(svm.SVC(), method="isotonic", cv=2), FEATURES, TWO),
    ("one_class", svm.OneClassSVM(), FEATURES, None),
    ("neighbours", neighbors.KNeighborsClassifier(3), FEATURES, NAMES),
    ("bayes", naive_bayes.GaussianNB(), FEATURES, THREE),
    ("means", cluster.KMeans(3, random_state=0), FEATURES, None),
    ("words", make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB()), SENTENCES, NAMES),
    ("bigrams", make_pipeline(TfidfVectorizer(ngram_range=(1, 2), stop_words=["the"]), linear_model.LogisticRegression()), SENTENCES, TWO),
    ("ordinal", make_pipeline(preprocessing.OrdinalEncoder(), tree.DecisionTreeRegressor()), COLOURS[:, None], TARGET),
]
BOOSTERS = [
    (f"{library.__name__}_{name}", getattr(library, prefix + kind)(n_estimators=30, max_depth=4, **quiet), target)
    for library, prefix, quiet in [(xgboost, "XGB", {}), (lightgbm, "LGBM", {"verbose": -1})]
    for name, kind, target in [("two", "Classifier", TWO), ("three", "Classifier", THREE), ("value", "Regressor", TARGET)]
]
OPSETS = {"": 18, "ai.onnx.ml": 3}
# ONNX Runtime needs the system to have the locale that a model names, and every Debian has this one.
LOCALES = {kind: {"locale": "C.UTF-8"} for kind in [CountVectorizer, TfidfVectorizer]}
BATCHES = [slice(0, 40), slice(0, 0), slice(50, 51), slice(60, 67)]


def export_estimator(estimator, features, target, path):
    estimator.fit(features, target)
    kind = StringTensorType if features.dtype == object else FloatTensorType
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    options = {id(last): {"zipmap": False}} if is_classifier(last) else {}
    types = [("x", kind([None, *features.shape[1:]]))]
    path.write_bytes(to_onnx(estimator, initial_types=types, options=options | LOCALES, target_opset=OPSETS).SerializeToString())
    return [{"x": features[batch]} for batch in BATCHES]


def export_table(path):
    """A column of text, one of categories and some of numbers, with a map of probabilities as an output."""
    table = pandas.DataFrame({"text": SENTENCES, "colour": COLOURS, "size": GAPS[:, 0]})
    columns = compose.make_column_transformer(
        (TfidfVectorizer(), "text"),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["colour"]),
        (impute.SimpleImputer(), ["size"]),
    )
    model = make_pipeline(columns, ensemble.RandomForestClassifier(10, random_state=0)).fit(table, NAMES)
    types = [(name, (FloatTensorType if name == "size" else StringTensorType)([None, 1])) for name in table]
    path.write_bytes(to_onnx(model, initial_types=types, options=LOCALES, target_opset=OPSETS).SerializeToString())
    table.loc[3, ["text", "colour"]] = ["", "mauve"]
    return [{name: table[name].to_numpy()[batch, None] for name in table} for batch in BATCHES]


def export_booster(booster, target, path):
    convert = onnxmltools.convert_xgboost if isinstance(booster, xgboost.XGBModel) else onnxmltools.convert_lightgbm
    extra = {"zipmap": False} if isinstance(booster, lightgbm.LGBMClassifier) else {}
    model = convert(booster.fit(GAPS, target), initial_types=[("x", BoosterInput([None, 5]))], **extra)
    path.write_bytes(model.SerializeToString())
    return [{"x": GAPS[batch]} for batch in BATCHES]


def spelt(array):
    """JSON has no NaN, so that is null."""
    kind = "string" if array.dtype == object else str(array.dtype)
    return {"type": kind, "dims": array.shape, "data": [None if x != x else x for x in array.ravel().tolist()]}


def main(folder):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    folder.mkdir(parents=True, exist_ok=True)
    jobs = [(f"{how}-{f.__name__}", export_function, f, how) for how, functions in EXPORTS.items() for f in functions]
    jobs += [(f"sklearn-{name}", export_estimator, *rest) for name, *rest in ESTIMATORS]
    jobs += [("sklearn-table", export_table), *[(name, export_booster, *rest) for name, *rest in BOOSTERS]]
    for name, export, *arguments in jobs:
        if not (folder / f"{name}.json").exists():
            calls = export(*arguments, folder / f"{name}.onnx")
            text = json.dumps([{key: spelt(array) for key, array in call.items()} for call in calls])
            (folder / f"{name}.json").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
