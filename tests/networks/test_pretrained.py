import hashlib
import json
import shutil
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from backbones import save_bert, save_timm, save_vit
from PIL import Image
from support import failure, metric, run_cli, scored, write_class_folders

import misgiving
from misgiving.errors import ConfigError
from misgiving.features.kept import KeptRows
from misgiving.inputs import Images, Text
from misgiving.monitor import bundle
from misgiving.networks.backbone import ImageBackbone
from misgiving.networks.pretrained import load_backbone
from misgiving.runs import Run

FAST = ["recipe.epochs=3", "recipe.vdp_steps=5", "logger=none", "streams.count=0", "statistical.sigmas=[]"]
FAST += ["data=custom", "net=pretrained", "trainer.accelerator=cpu"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    home = tmp_path_factory.mktemp("models")
    return {"timm": save_timm(home / "timm"), "vit": save_vit(home / "vit"), "bert": save_bert(home / "bert")}


@pytest.fixture(scope="module")
def photos(tmp_path_factory, digits):
    """Colour pictures of three classes, in several sizes that are not square."""
    rows = np.flatnonzero(digits[1] < 3)[:150]
    images = [
        np.asarray(Image.fromarray(digits[0][row]).resize((90 + row % 7, 70)))[..., None] // np.uint8([1, 2, 3])
        for row in rows
    ]
    return write_class_folders(tmp_path_factory.mktemp("photos"), images, digits[1][rows])


def features_by_us(backbone, file):
    pixels = backbone.spec.pixels
    kind = Images((3, pixels.side, pixels.side), framing=pixels.framing)
    return backbone(kind.admit(np.array(Image.open(file)))[0])


def test_a_timm_backbone_gives_the_features_of_timms_own_pipeline(models, photos):
    model = timm.create_model(f"local-dir:{models['timm']}", pretrained=True, num_classes=0).eval()
    transform, file = timm.data.create_transform(**timm.data.resolve_model_data_config(model)), next(photos.glob("1/*"))
    found = features_by_us(load_backbone(str(models["timm"]), "images"), file)
    torch.testing.assert_close(found, model(transform(Image.open(file))[None]), atol=2e-3, rtol=2e-2)


def test_a_classifiers_checkpoint_gives_its_class_token_and_no_random_pooler(models, photos):
    file, model = next(photos.glob("1/*")), transformers.AutoModelForImageClassification.from_pretrained(models["vit"])
    pixels = transformers.AutoImageProcessor.from_pretrained(models["vit"])(Image.open(file), return_tensors="pt")
    found = features_by_us(load_backbone(str(models["vit"]), "images"), file)
    torch.testing.assert_close(model.classifier(found), model(**pixels).logits, atol=1e-3, rtol=1e-2)


def test_texts_get_their_own_mean_token_whatever_their_batch_and_length(models):
    texts = ["refund", "a password for 2", "x " * 500, "refund it"]
    model, tokenizer = (
        auto.from_pretrained(models["bert"]) for auto in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    alone = [model(**tokenizer(text, return_tensors="pt", truncation=True, max_length=62)) for text in texts]
    found = load_backbone(str(models["bert"]), "text")(Text(()).admit(texts)[0])
    torch.testing.assert_close(found, torch.cat([output.last_hidden_state.mean(1) for output in alone]))


def test_all_models_share_one_pass_of_the_backbone_and_their_bundles_stand_alone(models, photos, monkeypatch):
    source, passes, forward = shutil.copytree(models["timm"], "source"), [], ImageBackbone.forward
    monkeypatch.setattr(ImageBackbone, "forward", lambda self, x: passes.append(len(x)) or forward(self, x))
    arguments = ["train", *FAST, f"data.path={photos}", f"net.source={source}", "shift=none", "detector=[none,fdbd]"]
    run_cli(*arguments, "model=laplace", "hydra.run.dir=plain")
    assert sum(passes) >= 150
    for model in ("first_order", "exvdp", "unvdp", "envdp", "mcdropout", "bbb", "ensemble"):
        passes.clear()
        run_cli(*arguments, f"model={model}", "net.hidden=8", "scores_only=true", f"hydra.run.dir={model}")
        assert sum(passes) < 10
        scores = Run(Path(model)).scores
        assert (scores["variance"] > 0).all()
        assert ("mutual_information" in scores) == (model in ("mcdropout", "bbb", "ensemble"))
    shutil.rmtree(source)
    tested, found = Run(Path("plain")).scores.set_index("id"), scored("plain", photos).set_index("id")
    assert found.loc[tested.index, "verdict"].tolist() == tested["verdict"].tolist()
    np.testing.assert_allclose(found.loc[tested.index, "risk"], tested["risk"], rtol=1e-2)
    run_cli("evaluate", "plain", "shift=[noise,fgsm]", "detector=odin", "scores_only=true", "hydra.run.dir=again")
    assert metric("again", "test", "model", "accuracy") == metric("plain", "test", "model", "accuracy")


def test_a_fine_tuned_text_bundle_holds_its_tokenizer_and_its_new_weights(models):
    rows = [(f"{word} number {index}", word) for index in range(80) for word in ("refund", "password")]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("tickets.csv", index=False)
    source, tuning = f"net.source={models['bert']}", ["net.fine_tune=true", "net.fine_tune_epochs=1"]
    run_cli("train", *FAST, "data.path=tickets.csv", source, *tuning, "shift=none", "hydra.run.dir=run")
    name = "encoder.embeddings.word_embeddings.weight"
    before = load_backbone(str(models["bert"]), "text").state_dict()[name]
    assert not torch.equal(bundle.read(Path("run")).weights[f"backbone.{name}"], before)
    scored = pd.read_parquet("run/scores.parquet").query("set == 'test'")
    found = misgiving.load("run").assess([rows[int(place)][0] for place in scored["id"]])
    assert found.prediction.tolist() == scored["prediction"].tolist()
    np.testing.assert_allclose(found.novelty, scored["novelty"], rtol=1e-3)


def test_a_config_cannot_name_code_or_a_checkpoint(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "remote")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModel": "evil.Model"}}
    (folder / "evil.py").write_text("open('ran', 'w')")
    (folder / "config.json").write_text(json.dumps(config))
    spec = load_backbone(str(folder), "text").spec
    replace(spec, config=config | {"_attn_implementation": "someone/kernel"}).build()
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "evil"}))
    with pytest.raises(ConfigError, match="never run"):
        load_backbone(str(folder), "text")
    spec = load_backbone(str(models["timm"]), "images").spec
    for change in ({"model_args": {"checkpoint_path": "x.pkl"}}, {"architecture": "hf-hub:someone/test_resnet"}):
        with pytest.raises(ConfigError, match="no architecture"):
            replace(spec, config=spec.config | change).build()
    assert not Path("ran").exists()


@pytest.fixture
def hub(models, tmp_path, monkeypatch):
    """A stand-in for Hugging Face on loopback, with the tiny models under tiny/. It lists the files that it sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, _, name, _, _, file = self.path.split("/", 5)
            path = models.get(name, tmp_path) / file
            self.content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if self.content else 404)
            self.send_header("Content-Length", str(len(self.content)))
            self.send_header("ETag", hashlib.sha1(self.content).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content)
            served.sent.append(self.path.rsplit("/", 1)[1])

        def log_message(self, *_):
            pass

    def point_at(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):  # whatever the environment has set
        monkeypatch.setattr(huggingface_hub.constants, name, 10)
    huggingface_hub.close_session()
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.sent, served.point_at = [], point_at
        point_at(served.server_port)
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()
    huggingface_hub.close_session()


def test_downloads_state_their_size_and_wrong_names_are_refused_before_any(hub, photos, capsys):
    arguments = ["train", *FAST, f"data.path={photos}"]
    assert "no model named 'tiny/typo'" in failure(capsys, *arguments, "net.source=tiny/typo")
    assert "a model for text, but these inputs are images" in failure(capsys, *arguments, "net.source=tiny/bert")
    assert "model.safetensors" not in hub.sent
    load_backbone("tiny/bert", "text")
    assert "Downloading tiny/bert from Hugging Face: 0.0 MB" in capsys.readouterr().err
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        hub.point_at(silent.getsockname()[1])
        assert load_backbone("tiny/bert", "text").spec.text
        assert "cannot be reached" in failure(capsys, *arguments, "net.source=tiny/vit")


def test_kept_rows_follow_the_content_and_survive_a_damaged_file(tmp_path):
    x, asked = torch.rand(6, 2, 3, 3), []

    def sums(kept, x):
        return kept.of(x, lambda rows: asked.extend(rows) or {"sum": x[rows].sum((2, 3))})["sum"]

    sums(first := KeptRows(tmp_path), x[:4])
    first.save()
    (tmp_path / "cut.npy").write_bytes(next(tmp_path.glob("*.npy")).read_bytes()[:-9])
    asked.clear()
    mixed = x[[5, 0, 5, 3]].contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(sums(KeptRows(tmp_path), mixed), mixed.sum((2, 3)))
    assert len(asked) == 1
