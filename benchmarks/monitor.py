"""What `assess` and `fit` cost, against the bare model on the same inputs."""

import time

import timm
import torch
import transformers
from timing import print_table, race

import misgiving
from misgiving.networks import Blueprint

CLASSES = 10


def images(channels: int, side: int):
    return lambda count: (
        torch.rand(count, channels, 8, 8).repeat_interleave(side // 8, 2).repeat_interleave(side // 8, 3)
    )


def tokens(count: int) -> dict[str, torch.Tensor]:
    mask = (torch.arange(32) < torch.randint(8, 33, (count, 1))).long()
    return {"input_ids": torch.randint(1, 30_000, mask.shape) * mask, "attention_mask": mask}


MODELS = {
    "compact, 32 pixels": (
        lambda: Blueprint("plain", "compact", (1, 32, 32), CLASSES, width=0.25).build(),
        images(1, 32),
    ),
    "ResNet-18, 160 pixels": (lambda: timm.create_model("resnet18", num_classes=CLASSES), images(3, 160)),
    "ViT-Tiny, 160 pixels": (
        lambda: timm.create_model("vit_tiny_patch16_224", num_classes=CLASSES, img_size=160),
        images(3, 160),
    ),
    "DistilBERT, 32 tokens": (
        lambda: transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig(num_labels=CLASSES)),
        tokens,
    ),
}


def row(name: str) -> list[str]:
    make, inputs = MODELS[name]
    training, validation = (5000, 1000) if name.startswith(("compact", "ResNet")) else (500, 200)
    model = make().eval()

    @torch.no_grad()
    def bare(x):
        return model(**x).logits if isinstance(x, dict) else model(x)

    data = [inputs(25) for _ in range((training + validation) // 25)]
    # A random network favours one class, and a fit would then skip most of the training data.
    head = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
    head.bias = None
    head.bias = torch.nn.Parameter(-torch.cat([bare(x) for x in data[:4]]).mean(0))
    batches = [(x, bare(x).argmax(1)) for x in data]
    one_pass = len(data) * race({"bare": lambda: bare(data[0])}, 2)["bare"]
    start = time.perf_counter()
    monitor = misgiving.Monitor.fit(model, batches[: training // 25], batches[training // 25 :])
    cells = [name, f"{(time.perf_counter() - start) / one_pass:.1f}×"]
    for x in (inputs(1), inputs(256 if name.startswith("compact") else 32)):
        plain, monitored = race({"bare": lambda x=x: bare(x), "assess": lambda x=x: monitor.assess(x)}, 3).values()
        cells.append(f"{monitored / plain:.2f}× {1000 * plain:.3g} ms")
    return cells


if __name__ == "__main__":
    torch.manual_seed(0)
    misgiving.keep_freed_memory()
    row(next(iter(MODELS)))  # the first fit imports scipy
    print_table(["Model", "`fit`, in bare passes", "`assess`, batch 1", "`assess`, batch 32 or 256"], map(row, MODELS))
