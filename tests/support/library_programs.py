"""Programs on transformers and timm, to run in one process with PyTorch and in one with ours.

Each is given a folder. PyTorch's run comes first, and leaves a tiny random model there.
"""

import pickle
import sys
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
import transformers as hf

IS_REAL = torch.__name__ == "torch"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
WIDTHS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = WIDTHS | {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
LAYERS = TEXT | {"intermediate_size": 24}
GROUPED = LAYERS | {"num_key_value_heads": 2, "head_dim": 4}
SEARCHES = {
    "greedy": {},
    "beam": {"num_beams": 3, "no_repeat_ngram_size": 2},
    "sampled": {"do_sample": True, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.2},
}


def pretrained(auto, config, folder):
    if IS_REAL:
        auto.from_config(config).apply(shake).save_pretrained(folder)
    model = auto.from_pretrained(folder)
    assert IS_REAL or not model.use_kernels
    return model


def shake(module):
    """The usual first weights are so near 0 and 1 that they would hide mistakes."""
    for weight in module.parameters(recurse=False):
        weight.data += 0.2 * torch.randn_like(weight)


def sentences():
    ids = torch.tensor([[7, 9, 11, 5, 20, 8], [0, 0, 12, 6, 29, 14]])
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def pictures():
    return torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 32, 32)), dtype=torch.float32)


def fine_tune(model, batch, folder):
    """Two steps, and then the model is saved. Dropout is off, as it has the GPU's own stream."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 0, 4)
    for step in range(2):
        optimizer.zero_grad()
        (loss := model(**batch).loss).backward()
        yield f"loss {step}", loss
        yield f"norm {step}", torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    yield from model.state_dict().items()
    model.save_pretrained(folder / ("real" if IS_REAL else "ours"))


def generate(model):
    for name, options in SEARCHES.items():
        hf.set_seed(1)
        yield name, model.generate(**sentences(), max_new_tokens=5, **options)


def language_model(config, folder):
    model = pretrained(hf.AutoModelForCausalLM, config, folder)
    yield "logits", model(**sentences()).logits[0]
    yield from generate(model)
    ids = sentences()["input_ids"][:1]
    yield from fine_tune(model, {"input_ids": ids, "labels": ids}, folder)


def bert(folder):
    """The classifier is new, so it comes from the seed."""
    pretrained(hf.AutoModel, hf.BertConfig(**LAYERS), folder)
    hf.set_seed(1)
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = hf.BertTokenizer({word: i for i, word in enumerate(WORDS)})
    answers = hf.pipeline("text-classification", model, tokenizer=tokenizer)(["a b c", "z"])
    yield "pipeline", [answer["score"] for answer in answers]
    batch = tokenizer(["a b c", "z"], padding=True, return_tensors="pt")
    yield from fine_tune(model, {**batch, "labels": torch.tensor([1, 0])}, folder)


def trainer(folder):
    """With LoRA, and resumed from a checkpoint, which holds the random generators too."""
    import peft

    model = pretrained(hf.AutoModelForCausalLM, hf.LlamaConfig(**GROUPED), folder)
    hf.set_seed(1)
    model = peft.get_peft_model(model, peft.LoraConfig())
    rows = [dict.fromkeys(["input_ids", "labels"], (first, 6, 7)) for first in range(5, 29)]
    for steps in (2, 3):
        settings = hf.TrainingArguments(
            folder / torch.__name__, max_steps=steps, learning_rate=1e-2, adam_epsilon=1e-4
        )
        run = hf.Trainer(model, settings, train_dataset=rows)
        yield f"loss {steps}", run.train(resume_from_checkpoint=steps == 3).training_loss
    yield from model.merge_and_unload().state_dict().items()


def t5(folder):
    config = hf.T5Config(**TEXT, d_kv=4, d_ff=24, num_decoder_layers=2, decoder_start_token_id=0)
    yield from generate(pretrained(hf.AutoModelForSeq2SeqLM, config, folder))


def vit(folder):
    config = hf.ViTConfig(**WIDTHS, intermediate_size=24, image_size=32, patch_size=8)
    yield (
        "logits",
        pretrained(hf.AutoModelForImageClassification, config, folder)(pictures()).logits,
    )


def timm_model(name, folder, **options):
    import timm

    weights = folder / "weights.pth"
    if IS_REAL:
        torch.save(timm.create_model(name, num_classes=5, **options).state_dict(), weights)
    model = timm.create_model(name, num_classes=5, checkpoint_path=weights, **options)
    yield "logits", model.eval()(pictures())


PROGRAMS = {
    "gpt2": partial(language_model, hf.GPT2Config(**TEXT)),
    "smollm2": partial(language_model, hf.LlamaConfig(**GROUPED, tie_word_embeddings=True)),
    "mixtral": partial(language_model, hf.MixtralConfig(**GROUPED, num_local_experts=4)),
    "bert": bert,
    "trainer": trainer,
    "t5": t5,
    "vit": vit,
    "resnet18": partial(timm_model, "resnet18", channels=(8, 8, 16, 16), zero_init_last=False),
}


def import_timm_without_torchvision():
    """The real torchvision is not installed. timm imports it, and its models never call it."""
    from unittest.mock import MagicMock

    inner = ["datasets", "ops.misc", "transforms", "transforms.functional"]
    absent = MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
    names = ["torchvision", *(f"torchvision.{name}" for name in inner)]
    sys.modules.update(dict.fromkeys(names, absent))
    import_module("timm")
    for name in names:
        del sys.modules[name]


def main(root):
    """Leaves each program's arrays, or else its traceback, in a pickle."""
    if IS_REAL:
        import_timm_without_torchvision()
    results = {}
    for name, program in PROGRAMS.items():
        (folder := Path(root, name)).mkdir(exist_ok=True)
        torch.manual_seed(0)
        try:
            results[name] = {
                k: torch.as_tensor(v).detach().numpy().copy() for k, v in program(folder)
            }
        except Exception:
            results[name] = traceback.format_exc()
    Path(root, "real" if IS_REAL else "ours").write_bytes(pickle.dumps(results))
