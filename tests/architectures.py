"""Tiny random classifiers of many families, each with a way to make its inputs and to call it as its user would."""

from collections.abc import Callable
from dataclasses import dataclass

import pytorch_lightning as pl
import timm
import torch
import torchvision
import transformers as hf
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

CLASSES = 3
TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
TRANSFORMER |= {"num_labels": CLASSES, "initializer_range": 0.2}


def images(count, side=32):
    coarse = nn.functional.interpolate(torch.randn(count, 3, 4, 4), side)
    return coarse + torch.randn(count, 3, 1, 1) + 0.3 * torch.randn(count, 3, side, side)


def pixel_values(count):
    return {"pixel_values": images(count)}


def _masks(count, shortest, longest):
    lengths = torch.randint(shortest, longest, (count,))
    return (torch.arange(lengths.max()) < lengths[:, None]).long()


def tokens(count):
    mask = _masks(count, 5, int(torch.randint(10, 16, ())))
    return {"input_ids": torch.randint(1, 50, mask.shape) * mask, "attention_mask": mask}


def sounds(count):
    mask = _masks(count, 200, int(torch.randint(300, 400, ())))
    return {"input_values": torch.randn(mask.shape) * mask, "attention_mask": mask}


def sequences(count):
    batch = tokens(count)
    return {"tokens": batch["input_ids"], "lengths": batch["attention_mask"].sum(1)}


def with_more_padding(batch):
    return {name: nn.functional.pad(x, (0, 7)) if x.dim() == 2 else x for name, x in batch.items()}


class PackedLSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(50, 8), nn.LSTM(8, 12, batch_first=True, bidirectional=True)
        self.head = nn.Linear(24, CLASSES)

    def forward(self, tokens, lengths):
        packed = pack_padded_sequence(self.embedding(tokens), lengths, batch_first=True, enforce_sorted=False)
        return self.head(torch.cat(list(self.lstm(packed)[1][0]), 1))


class TimeFirstGRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(4, 10), nn.Linear(10, CLASSES)

    def forward(self, x):
        return self.head(self.gru(x.transpose(0, 1))[0][-1])


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(50, 16, padding_idx=0), nn.Linear(16, CLASSES)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)

    def forward(self, input_ids, attention_mask):
        return self.head(self.encoder(self.embedding(input_ids), src_key_padding_mask=attention_mask == 0)[:, 0])


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.hidden, self.head = nn.Embedding(9, 4), nn.Linear(13, 20), nn.Linear(20, CLASSES)

    def forward(self, categories, numbers):
        return self.head(self.hidden(torch.cat([self.embedding(categories).flatten(1), numbers], 1)).relu())


class Lightning(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = mlp()

    def forward(self, x):
        return self.network(x).log_softmax(1)


def mlp():
    return nn.Sequential(nn.Linear(6, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Dropout(), nn.Linear(24, CLASSES))


@dataclass
class Architecture:
    """`head` names the module whose input the features must be."""

    make: Callable
    inputs: Callable
    head: str
    padded: bool = False

    def build(self):
        torch.manual_seed(0)
        model = self.make()
        for module in model.modules():  # untrained statistics would let the signal die out
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1.0
        with torch.no_grad():
            own_logits(model.train(), self.inputs(32))
        return model.eval()


def own_logits(model, inputs):
    result = model(**inputs) if isinstance(inputs, dict) else model(inputs)
    return getattr(result, "logits", result)


def _timm(name, head, **options):
    return Architecture(lambda: timm.create_model(name, num_classes=CLASSES, **options), images, head)


def _hf(auto, config, inputs, head="classifier"):
    return Architecture(lambda: auto.from_config(config()), inputs, head, padded=inputs is not pixel_values)


_image, _text = hf.AutoModelForImageClassification, hf.AutoModelForSequenceClassification
_SWIN = {"patch_size": 2, "window_size": 4, "embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2)}
_WAV2VEC2 = {"conv_dim": (8, 8), "conv_stride": (5, 4), "conv_kernel": (10, 4), "feat_extract_norm": "layer"}
_WAV2VEC2 |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2, "classifier_proj_size": 12}
ARCHITECTURES = {
    "timm resnet": _timm("resnet10t", "fc", channels=(8, 8, 16, 16), stem_width=8),
    "timm convnext": _timm("convnext_atto", "head.fc", depths=(1, 1, 1, 1), dims=(8, 8, 16, 16)),
    "timm efficientnet": _timm("test_efficientnet", "classifier"),
    "timm vit": _timm("vit_tiny_patch16_224", "head", img_size=32, patch_size=8, embed_dim=24, depth=2),
    "timm swin": _timm("swin_tiny_patch4_window7_224", "head.fc", img_size=32, **_SWIN),
    "torchvision shufflenet": Architecture(
        lambda: torchvision.models.ShuffleNetV2([1, 1, 1], [8, 8, 16, 16, 32], CLASSES), images, "fc"
    ),
    "torchvision squeezenet": Architecture(
        lambda: torchvision.models.squeezenet1_1(num_classes=CLASSES), lambda count: images(count, 48), "classifier.1"
    ),
    "hf resnet": _hf(
        _image,
        lambda: hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], num_labels=CLASSES),
        pixel_values,
        "classifier.1",
    ),
    "hf vit": _hf(_image, lambda: hf.ViTConfig(image_size=32, patch_size=8, **TRANSFORMER), pixel_values),
    "hf dinov2": _hf(_image, lambda: hf.Dinov2Config(image_size=32, patch_size=8, **TRANSFORMER), pixel_values),
    "hf bert": _hf(_text, lambda: hf.BertConfig(vocab_size=50, **TRANSFORMER), tokens),
    "hf gpt2": _hf(
        _text,
        lambda: hf.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, pad_token_id=0, num_labels=CLASSES),
        tokens,
        "score",
    ),
    "hf wav2vec2": _hf(
        hf.AutoModelForAudioClassification,
        lambda: hf.Wav2Vec2Config(**_WAV2VEC2, **TRANSFORMER, mask_time_prob=0),
        sounds,
    ),
    "packed lstm": Architecture(PackedLSTM, sequences, "head", padded=True),
    "time-first gru": Architecture(TimeFirstGRU, lambda count: torch.randn(count, 7, 4), "head"),
    "torch transformer": Architecture(Encoder, tokens, "head", padded=True),
    "mlp": Architecture(mlp, lambda count: torch.randn(count, 6), "4"),
    "tabular": Architecture(
        Tabular, lambda count: {"categories": torch.randint(9, (count, 2)), "numbers": torch.randn(count, 5)}, "head"
    ),
    "lightning": Architecture(Lightning, lambda count: torch.randn(count, 6), "network.4"),
    "data parallel": Architecture(lambda: nn.DataParallel(mlp()), lambda count: torch.randn(count, 6), "module.4"),
}
