import io
import sys
import zipfile

import numpy as np
import pytest
import sklearn
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline

from labelsure import LabelsureWarning, ModelFileError, VerdictClassifier, certify, load, save
from labelsure._io.file_format import VERSION
from samples import fair_scores, problem
from versions import needs

X, Y, _ = problem(80, 2)


@pytest.fixture
def path(tmp_path):
    save(VerdictClassifier(LogisticRegression()).fit(X, Y), tmp_path / "model.labelsure")
    return tmp_path / "model.labelsure"


def edited(data, old, new):
    """A zip with this change to its JSON files, at any depth."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            if name.endswith(".skops"):
                part = edited(part, old, new)
            elif name.endswith(".json"):
                part = part.replace(old.encode(), new.encode())
            target.writestr(name, part)
    return output.getvalue()


def edit(path, old, new):
    path.write_bytes(edited(path.read_bytes(), old, new))
    return path


def test_a_newer_format_is_named(path):
    with pytest.raises(ModelFileError, match=r"newer format version 99.*Upgrade"):
        load(edit(path, f'"format_version": {VERSION}', '"format_version": 99'))


def test_another_scikit_learn_is_named(path):
    edit(path, f'"sklearn_version": "{sklearn.__version__}"', '"sklearn_version": "1.0.2"')
    with pytest.warns(LabelsureWarning, match=f"scikit-learn 1.0.2, not {sklearn.__version__}"):
        load(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("recalibrator", [None, "stacked"])
def test_a_policy_with_no_scikit_learn_part_loads_quietly_under_another(tmp_path, recalibrator):
    scores, truth = fair_scores(2000)
    policy = certify(scores, truth, accuracy=0.8, recalibrator=recalibrator, measure=None)
    save(policy, path := tmp_path / "policy")
    edit(path, f'"sklearn_version": "{sklearn.__version__}"', '"sklearn_version": "1.0.2"')
    assert load(path).predict(scores).equals(policy.predict(scores))


def test_a_damaged_file_is_named(path):
    whole = path.read_bytes()
    start = whole.index(b".npy") + 20
    flipped = whole[:start] + bytes([whole[start] ^ 1]) + whole[start + 1 :]
    for data in b"", b"id,cat\n", whole[:-30], flipped, edited(whole, "parts/0", "parts/gone"):
        path.write_bytes(data)
        with pytest.raises(ModelFileError, match="is damaged, or is not a labelsure model"):
            load(path)


@pytest.mark.parametrize("trusted", [[], ["planted.LogisticRegression"]])
def test_no_module_is_imported_because_the_file_names_it(path, monkeypatch, trusted):
    path.with_name("planted.py").write_text("class LogisticRegression: ...")
    monkeypatch.syspath_prepend(path.parent)
    with pytest.raises(ModelFileError, match=r"untrusted types.*planted.LogisticRegression"):
        load(edit(path, "sklearn.linear_model._logistic", "planted"), trusted=trusted)
    assert "planted" not in sys.modules


def test_a_pickled_array_is_never_read(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with zipfile.ZipFile(path) as archive:
        array = next(name for name in archive.namelist() if name.endswith(".npy"))
    with zipfile.ZipFile(edit(path, array, "pickled.npy"), "a") as archive:
        archive.writestr("pickled.npy", pickled.getvalue())
    with pytest.raises(ModelFileError, match="allow_pickle"):
        load(path)


@needs("scikit-learn", "1.9", "it turns a file of that version into one of 1.6")
@pytest.mark.parametrize(
    ("classifier", "now", "then"),
    [
        (SGDClassifier("log_loss"), '"sklearn._loss._loss"', '"_loss"'),
        (make_pipeline(SimpleImputer(), LogisticRegression()), '"_fill_dtype"', '"_other"'),
    ],
    ids=["compiled loss", "new attribute"],
)
def test_a_classifier_that_this_scikit_learn_cannot_run_names_both(path, classifier, now, then):
    save(VerdictClassifier(classifier).fit(X, Y), path)
    edit(edit(path, now, then), f'_version": "{sklearn.__version__}"', '_version": "1.6.1"')
    cause = f"from scikit-learn 1.6.1.*under {sklearn.__version__}.*Install scikit-learn==1.6.1"
    with pytest.raises(ModelFileError, match=cause):
        load(path)


def test_a_classifier_that_cannot_give_probabilities_here_is_refused(path, monkeypatch):
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda self, X: self.dropped_later)
    edit(path, f'"sklearn_version": "{sklearn.__version__}"', '"sklearn_version": "99.0"')
    with pytest.raises(ModelFileError, match=r"LogisticRegression cannot run.*dropped_later"):
        load(path)
