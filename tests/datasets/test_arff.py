import gzip

import numpy as np
import pytest
from scipy import sparse

from labelsure.datasets import load_arff

HEADER = """@relation toy
@attribute size numeric
@attribute colour {red,green}
@attribute cat {0,1}
@attribute dog {0,1}
@data
"""
CLEAN = HEADER + "1.5,red,1,0\n0,green,0,1\n-2,red,1,1\n"
X = [[1.5, 1, 0], [0, 0, 1], [-2, 1, 0]]
Y = [[1, 0], [0, 1], [1, 1]]
NESTED_XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="dog"><label name="cat"/></label></labels>"""


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("@attribute ", "@ATTRIBUTE\t").replace("numeric", "\tREAL"),
        CLEAN.replace("numeric", "integer"),
        "% Who made it, 100% free\n\n" + CLEAN.replace("{0,1}", "{0,1} % it's a label"),
        CLEAN.replace("cat {0,1}", "'cat' {1,0}").replace("dog {0,1}", '"dog"{ 0, 1 }'),
        CLEAN.replace("{0,1}", "numeric"),
        HEADER + "1.5\tred\t1\t0\n0, 'green', 0, 1\n\n% gap\n-2,red,1,1",
        HEADER + "{0 1.5,2 1}\n{1 green,3 1}\n{0 -2, 2 1, 3 1}\n",
        HEADER + "{0 1.5,2 1}\n0,green,0,1\n-2,red,1,1\n",
        HEADER.replace("cat {0,1}", "cat {1,0}") + "{0 1.5}\n{1 green,2 0,3 1}\n{0 -2,3 1}\n",
    ],
)
def test_every_spelling_gives_the_same_data(write, text):
    data = load_arff(write(text), -2)
    assert (dense(data.X).tolist(), data.Y.tolist()) == (X, Y)
    assert data.label_names == ["cat", "dog"]
    assert data.feature_names == ["size", "colour=red", "colour=green"]


def test_labels_come_by_names_or_relation_and_xml_wins(write):
    assert load_arff(write(CLEAN), ["dog", "cat"]).Y.tolist() == np.fliplr(Y).tolist()
    path = write(CLEAN.replace("toy", "'toy: -split-number 3 -C -1'"), "toy-train.arff")
    assert load_arff(path).label_names == ["dog"]
    xml = write(NESTED_XML, "toy.xml")
    assert load_arff(path).label_names == load_arff(path, xml).label_names == ["cat", "dog"]


def test_compression_escapes_missing_values_and_identifiers(write):
    text = "@relation 'r: -C 1'\n@attribute 'Swainson\\'s 5%' {0,1}\n@attribute key string\n"
    text += "@attribute x numeric\n@data\n1,'a, b',?\n0,c,2\n"
    data = load_arff(write(gzip.compress(text.encode()), "birds.arff.gz"))
    assert (data.label_names, data.ids) == (["Swainson's 5%"], ["a, b", "c"])
    np.testing.assert_array_equal(data.X, [[np.nan], [2]])


@pytest.mark.parametrize(
    ("text", "labels", "cause"),
    [
        (CLEAN, None, "does not say which attributes are labels"),
        (CLEAN, 2, "'size' is not binary"),
        (CLEAN, 9, "4 attributes"),
        (CLEAN, ["cow"], "no column 'cow'"),
        (CLEAN + "1,red,?,1\n", -2, "'cat' is missing in 1 rows, first in row 4"),
        (CLEAN + "1,blue,1,1\n", -2, "blue.*line 10"),
        (CLEAN + "1,red\n", -2, "line 10"),
        (CLEAN.replace("dog", "cat"), -2, "'cat' twice"),
        (HEADER, -2, "no rows"),
        ("a,b\n1,0\n", -1, "not valid ARFF"),
        (CLEAN.replace("cat", "café").encode("cp1252"), -2, "not utf-8 text"),
    ],
)
def test_a_bad_file_names_the_cause(write, text, labels, cause):
    with pytest.raises(ValueError, match=cause):
        load_arff(write(text), labels)


@pytest.mark.parametrize(
    ("name", "is_sparse"),
    [(name, False) for name in ("emotions", "scene", "flags", "yeast", "birds", "cal500")]
    + [(name, True) for name in ("medical", "enron")],
)
def test_mulan_files_match_their_arrays(data_folder, name, is_sparse):
    paths = sorted((data_folder / "mulan").glob(f"{name}*.arff"), reverse=True)  # Train, then test.
    parts, arrays = list(map(load_arff, paths)), np.load(data_folder / "arrays" / f"{name}.npz")
    assert sparse.issparse(parts[0].X) == is_sparse
    assert parts[0].label_names == arrays["label_names"].tolist()
    np.testing.assert_array_equal(np.vstack([part.Y for part in parts]), arrays["Y"])
    features = np.vstack([dense(part.X) for part in parts])
    np.testing.assert_allclose(features, arrays["X"], rtol=1e-6)


def test_meka_and_hierarchical_files(data_folder):
    folder = data_folder / "formats"
    assert load_arff(folder / "Music.arff").Y.shape == (592, 6)
    assert load_arff(folder / "Yeast.arff.bz2").Y.shape == (2417, 14)
    nested = load_arff(folder / "hierarchical-train.arff")
    assert len(nested.label_names) == (folder / "hierarchical.xml").read_text().count("name=")
    with pytest.raises(ValueError, match="label 'c-class' is not binary"):
        load_arff(folder / "solar_flare.arff")
    with pytest.raises(ValueError, match="label 'amazed-suprised' is missing"):
        load_arff(folder / "Music_missing_classes.arff")
