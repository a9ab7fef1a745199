"""Monitor DistilBERT on text. Needs `pip install transformers scikit-learn`, and downloads 268 MB.

python examples/text.py TRAIN.csv VAL.csv "a request" "another one"    # the tables have the columns text and label
"""

import sys

import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import misgiving

NAME = "distilbert/distilbert-base-uncased"
tokenizer = AutoTokenizer.from_pretrained(NAME)


def tokenised(texts):
    return dict(tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt"))


def batches(table):
    """An id names an example in the reasons. Here it is the text itself."""
    pieces = (table[start : start + 64] for start in range(0, len(table), 64))
    return [(tokenised(rows["text"]), list(rows["label"]), list(rows["text"])) for rows in pieces]


train, val = (batches(pd.read_csv(path).groupby("label").head(30)) for path in sys.argv[1:3])
requests = sys.argv[3:]

# A linear head on the frozen encoder. With a model that you have trained, start at Monitor.fit.
model = AutoModelForSequenceClassification.from_pretrained(NAME).requires_grad_(False)
model.pre_classifier = model.classifier = torch.nn.Identity()
features = torch.cat([model(**inputs).logits for inputs, _, _ in train])
head = LogisticRegression(C=10, max_iter=300).fit(features, [label for _, labels, _ in train for label in labels])
model.classifier = torch.nn.Linear(*head.coef_.T.shape)
model.classifier.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})

monitor = misgiving.Monitor.fit(model, train, val, classes=head.classes_)
print(monitor)
print(pd.DataFrame(monitor.assess(tokenised(requests)).columns(), index=requests).to_csv(float_format="%.3g"))
