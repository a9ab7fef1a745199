"""Tiny pretrained models with random weights, saved as their libraries save them."""

import json
import string

import timm
import torch
import transformers
from safetensors.torch import save_file

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def save_timm(folder, architecture="test_resnet"):
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    model = timm.create_model(architecture, num_classes=5)
    own = {key: model.pretrained_cfg.get(key) for key in ("mean", "std", "interpolation", "fixed_input_size")}
    own |= {"input_size": [3, 32, 32], "crop_pct": 0.8, "num_classes": 5}
    own |= {key: model.pretrained_cfg[key] for key in ("classifier", "first_conv")}
    (folder / "config.json").write_text(json.dumps({"architecture": architecture, "pretrained_cfg": own}))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def save_vit(folder):
    """As a classifier, so that the checkpoint has no pooler."""
    torch.manual_seed(0)
    config = transformers.ViTConfig(**SMALL, image_size=32, patch_size=8)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def save_bert(folder):
    torch.manual_seed(0)
    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "refund", "password", *letters]
    words += [f"##{letter}" for letter in letters]
    config = transformers.BertConfig(**SMALL, vocab_size=len(words), max_position_embeddings=64)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return folder
