"""The example that tags texts, with made-up embeddings in place of its language model."""

import importlib.util
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[1] / "examples" / "zero_shot" / "tag_texts.py"
TOPICS = ["oil", "gold"]
N_TEXTS = 1000


@pytest.fixture
def example(monkeypatch):
    for library in ["huggingface_hub", "onnxruntime", "tokenizers"]:
        monkeypatch.setitem(sys.modules, library, Mock())
    spec = importlib.util.spec_from_file_location("tag_texts", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def embed(texts):
    mentions = np.array([[topic in text for topic in TOPICS] + [True] for text in texts])
    vectors = mentions + np.random.default_rng(0).normal(0, 0.15, mentions.shape)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("has_tags", [True, False], ids=["from a column", "at the terminal"])
def test_it_finishes_a_table(example, has_tags, tmp_path, monkeypatch):
    truth = np.random.default_rng(1).random((N_TEXTS, len(TOPICS))) < 0.4
    tags = ["|".join(np.array(TOPICS)[row]) for row in truth]
    ids = [f"{number:04}" for number in range(N_TEXTS)]
    texts = pd.DataFrame({"id": ids, "text": [f"About:{joined}" for joined in tags]})
    monkeypatch.chdir(tmp_path)
    (texts.assign(tags=tags) if has_tags else texts).to_csv("texts.csv", index=False)
    pd.DataFrame({"topic": TOPICS, "description": TOPICS}).to_csv("topics.csv", index=False)

    printed = []

    def type_the_tags_of_the_last_text(prompt):
        assert not has_tags
        return printed[-1].split("About:")[1].split("\n")[0]

    example.embed = embed
    example.print = printed.append
    example.input = type_the_tags_of_the_last_text
    monkeypatch.setattr(sys, "argv", ["tag_texts.py", "texts.csv", "topics.csv", "finished.csv"])
    example.main()

    table = pd.read_csv("finished.csv", dtype={"id": str})
    assert table["id"].tolist() == ids
    applied = table[TOPICS].to_numpy(dtype=bool)
    assert (applied & truth).sum() >= 0.9 * max(applied.sum(), truth.sum())
    assert (table["source"] == "model").any()
