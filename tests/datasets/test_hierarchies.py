from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import LabelsureWarning, RiskController, make_component
from labelsure.datasets import load_arff, load_file, load_hierarchy

PETS = {"animal": [], "cat": ["animal", "pet"], "dog": ["animal"], "pet": []}
LINKS = [("animal", None), ("cat", "animal"), ("cat", "pet"), ("dog", "animal")]
OBO = """format-version: 1.2

[Term]
id: animal
[Term]
id: cat
alt_id: kitten
is_a: animal ! a comment
is_a: pet {source="x"}
relationship: part_of animal

! A comment
[Term]
id: dog
is_a: animal
relationship: part_of pet

[Term]
id: dodo
is_a: animal
is_obsolete: true

[Typedef]
id: part_of
is_a: overlaps
"""
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="animal"><label name="cat"/><label name="dog"/></label>
<label name="pet"><label name="cat"/></label></labels>"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, text):
    Path(name).write_text(text)
    return name


def clus(declared, *cells):
    rows = "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))
    head = f"@RELATION r\n@ATTRIBUTE x numeric\n@ATTRIBUTE class hierarchical {declared}\n@DATA\n"
    return written("genes.arff", head + rows)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.csv", "label,parent\nanimal,\ncat,animal\ncat,pet\ndog,animal\ndog,animal\n"),
        ("h.csv", "Parent;Kind\nanimal|pet;cat\nanimal;dog\nNULL;pet\n"),
        ("h.csv", "above,child\nanimal,cat\npet,cat\nanimal,dog\n"),
        ("h.csv", "label,id,parent_id\nA,cat,animal\nA,cat,pet\nB,dog,animal\n"),
        ("h.tsv", "cat\tanimal\ncat\tpet\ndog\tanimal\n"),
        ("h.csv", "animal,\npet,\ncat,animal\ncat,pet\ndog,animal\n"),
        ("h.jsonl", '{"id":"cat","parents":["animal","pet"]}\n{"id":"dog","parents":["animal"]}'),
        ("h.obo", OBO),
        ("h.xml", XML),
    ],
)
def test_every_way_to_write_a_hierarchy_gives_the_same(name, text):
    assert load_hierarchy(written(name, text)) == PETS


@pytest.mark.parametrize("form", ["parquet", "feather", "xlsx"])
def test_a_table_may_be_binary(form):
    frame = pd.DataFrame(LINKS, columns=["label", "parent"])[["parent", "label"]]
    getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(f"h.{form}")
    assert load_hierarchy(f"h.{form}") == PETS


def test_codes_stay_as_written_and_a_lone_top_label_is_kept():
    found = load_hierarchy(written("h.csv", "1.10,01\n1.1,01\nUS,NA\nNA,\n"))
    assert found == {"1.10": ["01"], "1.1": ["01"], "01": [], "US": ["NA"], "NA": []}
    assert "oak" in load_hierarchy(written("h.csv", "oak,\ncat,animal\ndog,animal\n"))


@pytest.mark.parametrize("spelling", ["PET", "pet.", "\uff50et"])
def test_two_spellings_of_a_label_do_not_split_the_hierarchy_in_silence(spelling):
    text = f"label,parent\npet,animal\ncat,{spelling}\n"
    assert load_hierarchy(written("h.csv", text))["cat"] == ["pet"]
    with pytest.warns(LabelsureWarning, match="count as two labels"):
        load_hierarchy(written("h.csv", f"{text}{spelling},\n"))


@pytest.mark.parametrize(
    ("lines", "parents"),
    [
        ("1, 2,1.0 3,2.0", {"1": [], "2": ["1"], "3": ["2"]}),
        ("2,1.0 3,2.0", {"1": [], "2": ["1"], "3": ["2"]}),
        ("a,LUNG b,lung b,LUNG", {"a": ["LUNG"], "b": ["LUNG"], "LUNG": []}),
        ("401.0,401 401.01,401.0", {"401": [], "401.0": ["401"], "401.01": ["401.0"]}),
    ],
)
def test_a_parent_is_one_label_however_it_is_written(lines, parents):
    assert load_hierarchy(written("h.csv", "\n".join(["id,parent_id", *lines.split()]))) == parents


@pytest.mark.parametrize(
    ("parents", "cured"),
    [
        ({1: None, 2: 1.0, 3: 2.0}, {1: None, 2: 1, 3: 2}),
        ({1: "LUNG", 2: "lung", 3: None}, {1: "lung", 2: "lung", 3: None}),
    ],
)
def test_a_mapping_that_spells_a_parent_in_two_ways_is_refused(parents, cured):
    def labels(parents):
        space = make_component("label_space", "hierarchy").set_params(parents=parents)
        model = RiskController("precomputed", label_space=space)
        return model.fit([[0.6, 0.5, 0.1]], [[1, 0, 0]], label_names=["1", "2", "3"]).label_names_

    with pytest.raises(ValueError, match="Spell them alike"):
        labels(parents)
    assert set(labels(cured)) == {"1", "2", "3"} | {"lung"} & set(cured.values())


def test_an_ontology_gives_only_live_terms_and_their_plain_links():
    more = (
        "[Term]\nid: fox\nis_a: animal  ! two spaces\nis_a: dodo\nrelationship: in_taxon X:1\n"
        'is_a: pet {gci_relation="part_of", gci_filler="X:2"} ! only if tame\n'
    )
    assert load_hierarchy(written("h.obo", OBO + more)) == PETS | {"fox": ["animal"]}


def test_a_first_line_that_may_be_data_is_not_dropped_in_silence():
    with pytest.warns(LabelsureWarning, match="'oak', 'tree' is taken for a header"):
        assert load_hierarchy(written("h.csv", "oak,tree\ncat,pet\n")) == {
            "cat": ["pet"],
            "pet": [],
        }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("h.csv", "label,parent\ncat,pet\n,pet\n", "line 3.*no child"),
        ("h.csv", "a,b,c\ncat,pet,x\n", "needs a column called 'label'"),
        ("h.csv", "id,name,parent\n1,cat,2\n", "needs a column called 'label'"),
        ("h.xml", '<labels><label name="cat"/></labels>', "holds no hierarchy"),
        ("h.obo", "[Term]\nnonsense\n", "not valid OBO.*nonsense"),
    ],
)
def test_bad_hierarchies_are_refused(name, text, message):
    with pytest.raises(ValueError, match=message):
        load_hierarchy(written(name, text))


@pytest.mark.parametrize("options", [{}, {"labels": "class"}, {"labels": -1}, {"features": ["x"]}])
def test_a_tree_of_clus_is_closed_upward(options):
    data = load_file(clus("01,01/1,01/1/2,02/1", "01/1/2", "02/1@01", "02", "02"), **options)
    assert data.label_names == ["01", "01/1", "01/1/2", "02", "02/1"]
    assert data.Y[:3].tolist() == [[1, 1, 1, 0, 0], [1, 0, 0, 1, 1], [0, 0, 0, 1, 0]]
    assert (data.feature_names, data.parents["01/1/2"]) == (["x"], ["01/1"])


def test_a_graph_of_clus_has_no_root():
    path = clus("root/animal,animal/cat,animal/dog,root/pet,pet/cat", "cat", "dog", "root")
    data = load_arff(path)
    assert data.parents == load_hierarchy(path) == PETS
    assert data.Y.tolist() == [[1, 1, 0, 1], [1, 0, 1, 0], [0, 0, 0, 0]]


def test_undeclared_and_missing_classes():
    with pytest.raises(ValueError, match="row 2: the hierarchy has no label 'a/c'"):
        load_arff(clus("a,a/b", "a", "a/c"))
    with pytest.raises(ValueError, match="missing in 1 rows"):
        load_arff(path := clus("a,a/b", "a", "?"))
    np.testing.assert_equal(load_file(path, missing_labels="ignore").Y, [[1, 0], [np.nan] * 2])


def test_only_nested_xml_gives_parents():
    head = "".join(f"@attribute {name} {{0,1}}\n" for name in ["x", *PETS])
    path = written("pets.arff", f"@relation r\n{head}@data\n1,1,1,0,1\n")
    written("pets.xml", XML)
    assert load_arff(path).parents == PETS
    written("pets.xml", '<labels><label name="cat"/></labels>')
    assert load_arff(path).parents is None


@pytest.mark.parametrize(
    ("name", "counts"), [("FUN", (529, 461, 443, 4791)), ("GO", (528, 3573, 5034, 19557))]
)
def test_the_eisen_files(data_folder, name, counts):
    data = load_file(data_folder / "hierarchies" / f"eisen_{name}.valid.arff")
    assert (*data.Y.shape, sum(map(len, data.parents.values())), data.Y.sum()) == counts
