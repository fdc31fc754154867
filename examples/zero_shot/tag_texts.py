"""From a CSV of texts and a list of topics to a finished table, with no model of your own.

    pip install huggingface_hub onnxruntime "tokenizers>=1"   # labelsure does not need these.
    python tag_texts.py texts.csv topics.csv finished.csv

`texts.csv` has the columns `id` and `text`. `topics.csv` has `topic` and `description`, which is a
sentence about the topic. The one beside this script is for the Reuters-21578 news stories.

The model all-MiniLM-L6-v2 turns each text and each description into an embedding, which is a vector
that stands for its meaning. A text's score for a topic is the cosine of the two vectors. Such
scores are called zero-shot, since they take no labelled row. They are weak, so the backlog gets the
embeddings too, and learns from them as people tag.

You are asked for the tags at the terminal, and nothing is kept if you stop. For a job of many days
or people, see the manual's page on backlogs. To try the script without tagging, give `texts.csv` a
column `tags` with the true topics, joined by "|". It then stands in for the people.
"""

import argparse

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import labelsure

# sentence-transformers/all-MiniLM-L6-v2 in the ONNX format, which runs without PyTorch.
MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 96  # The start of a text usually shows its topics, and long texts are slow.
TEXTS_PER_BATCH = 32


def embed(texts):
    """An embedding of length 1 for each text: the mean of its tokens' vectors."""
    settings = Tokenizer.from_pretrained(MODEL)
    settings.truncation = Truncation(max_length=MOST_TOKENS)
    settings.padding = Padding()
    tokenizer = settings.compile()
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    batches = []
    for start in range(0, len(texts), TEXTS_PER_BATCH):
        encodings = tokenizer.encode_batch(texts[start : start + TEXTS_PER_BATCH])
        token_ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
        is_real_token = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": is_real_token,
            "token_type_ids": np.zeros_like(token_ids),
        }
        [token_vectors] = network.run(["last_hidden_state"], inputs)
        batches.append((token_vectors * is_real_token[:, :, None]).sum(axis=1))
    embeddings = np.concatenate(batches)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def split_tags(joined):
    return [tag.strip() for tag in joined.split("|") if tag.strip()]


def ask_at_terminal(row, topics):
    """The tags that a person types for one row of `job.next`."""
    print(f"\n{row['text']}\nSuggested: {'|'.join(row['tags'])}")
    while True:
        tags = split_tags(input("Its topics, joined by |, or nothing if it has none: "))
        if set(tags) <= set(topics):
            return tags
        print("Choose among", ", ".join(topics))


def print_quality(table, true_tags, topics):
    applied = table[topics].to_numpy(dtype=bool)
    true = np.array([[topic in tags for topic in topics] for tags in true_tags])
    n_right = (applied & true).sum()
    print(f"Precision: {n_right / applied.sum():.1%} ({n_right:,} of {applied.sum():,} tags).")
    print(f"Recall: {n_right / true.sum():.1%} ({n_right:,} of {true.sum():,} true tags).")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts")
    parser.add_argument("topics")
    parser.add_argument("output")
    arguments = parser.parse_args()
    texts = pd.read_csv(arguments.texts, dtype=str, keep_default_na=False).set_index("id")
    topic_table = pd.read_csv(arguments.topics, dtype=str, keep_default_na=False)
    topics = topic_table["topic"].tolist()

    embeddings = embed(texts["text"].tolist())
    topic_embeddings = embed(topic_table["description"].tolist())
    cosines = pd.DataFrame(embeddings @ topic_embeddings.T, texts.index, topics)

    evidence = labelsure.Evidence(cosines, features=embeddings)
    job = labelsure.Backlog(evidence, precision=0.9, recall=0.9, show=texts[["text"]])
    is_trial = "tags" in texts.columns
    while len(rows := job.next(200)):
        if is_trial:
            job.record(texts.loc[rows.index, "tags"].map(split_tags))
        else:
            job.record(rows.apply(ask_at_terminal, axis=1, topics=topics))
        print(job)

    table = job.result()
    table.to_csv(arguments.output)
    if is_trial:
        print_quality(table, texts["tags"].map(split_tags), topics)


if __name__ == "__main__":
    main()
