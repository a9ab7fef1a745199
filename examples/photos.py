"""Monitor DINOv2 on photos. Needs `pip install transformers scikit-learn`, and downloads 88 MB.

python examples/photos.py KNOWN.parquet NEW.parquet    # both with the columns image and label
"""

import io
import sys

import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader
from transformers import AutoImageProcessor, AutoModelForImageClassification

import misgiving

NAME = "facebook/dinov2-small"
processor = AutoImageProcessor.from_pretrained(NAME, size={"shortest_edge": 140}, crop_size=140)


def photos(table):
    images = [Image.open(io.BytesIO(cell["bytes"])).convert("RGB") for cell in table["image"]]
    return list(zip(processor(images, return_tensors="pt")["pixel_values"], table["label"], strict=True))


known, new = (pd.read_parquet(path) for path in sys.argv[1:3])
known = known[known["label"] < 7]  # the other classes will be new to the model
train, val, batch = photos(known[:-200]), photos(known[-200:]), photos(new[:24])

# A linear head on the frozen backbone. With a model that you have trained, start at Monitor.fit.
model = AutoModelForImageClassification.from_pretrained(NAME, num_labels=0).requires_grad_(False)
features = torch.cat([model(images).logits for images, _ in DataLoader(train, 32)])
head = LogisticRegression(max_iter=1000).fit(features, [label for _, label in train])
model.classifier = torch.nn.Linear(*head.coef_.T.shape)
model.classifier.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})

monitor = misgiving.Monitor.fit(model, train, val)
print(monitor)
print(pd.DataFrame(monitor.assess(batch).columns()).assign(label=new["label"][:24]).to_csv(float_format="%.3g"))
