"""Each weight and setting that changes the answer is followed, or refused by name."""

import json

import numpy as np
import pytest
import safetensors.torch
import test_classification as pictures
import test_embedding as encoders
import test_generation as decoders
import torch
import transformers
from PIL import Image
from tiny_models import ENCODER, edit, generated, load, picture, reference_tokens, reference_vectors

PROMPT = decoders.PROMPT
MIXED = {"sliding_window": 3, "layer_types": ["full_attention", "sliding_attention"]}
WINDOWS = {"use_sliding_window": True, "sliding_window": 3, "layer_types": None}


def save(folder, variant):
    """Gives the task."""
    if variant in decoders.VARIANTS:
        decoders.save(folder, variant)
        return "text-generation"
    if variant in pictures.VARIANTS:
        pictures.save(folder, variant)
        return "image-classification"
    encoders.save(folder, variant, encoders.DISTILBERT if variant == "distilbert" else ENCODER)
    return "feature-extraction"


def add_weights(folder, *names):
    file = folder / "model.safetensors"
    tensors = {name: x.clone() for name, x in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(tensors | {name: torch.ones(16) for name in names}, file)


def answer(task, folder):
    run = load(task, folder)
    if task == "text-generation":
        return generated(run, PROMPT, max_new_tokens=12)[1]
    return run(PROMPT).tolist() if task == "feature-extraction" else run(picture(40, 50))


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        ("llama", "model.layers.0.mlp.up_proj.weight_scale"),
        ("llama", "model.layers.1.self_attn.q_proj.bias"),
        ("llama", "model.layers.0.self_attn.q_proj.lora_A.weight"),
        ("llama", "model.layers.2.input_layernorm.weight"),
        ("llama", "norm.weight"),
        ("llama3", "score.weight"),
        ("mistral", "model.norm.bias"),
        ("qwen2", "model.layers.0.self_attn.k_norm.weight"),
        ("gpt2", "lm_head.bias"),
        ("bert", "linear.weight"),
        ("bert", "encoder.layer.0.attention.self.distance_embedding.weight"),
        ("vit", "distillation_classifier.weight"),
        ("basic", "resnet.embedder.embedder.convolution.bias"),
    ],
)
def test_a_weight_that_no_layer_takes_is_refused(tmp_path, variant, name):
    task = save(tmp_path, variant)
    add_weights(tmp_path, name)
    with pytest.raises(NotImplementedError, match=f"the weights have '(model.)?{name}'"):
        load(task, tmp_path)


@pytest.mark.parametrize(
    ("variant", "names"),
    [
        ("llama", ["model.layers.0.self_attn.rotary_emb.inv_freq", "v_head.summary.weight"]),
        ("gpt2", ["transformer.h.0.attn.bias", "h.1.attn.masked_bias"]),
        ("bert", ["embeddings.position_ids", "cls.seq_relationship.weight"]),
        ("vit", ["vit.pooler.dense.bias", "vit.embeddings.mask_token"]),
    ],
)
def test_buffers_and_heads_for_training_change_nothing(tmp_path, variant, names):
    task = save(tmp_path, variant)
    expected = answer(task, tmp_path)
    add_weights(tmp_path, *names)
    assert answer(task, tmp_path) == expected


@pytest.mark.parametrize("head", ["SequenceClassification", "QuestionAnswering"])
def test_a_scoring_head_is_dropped_only_when_pooling_is_asked_for(tmp_path, head):
    reference = encoders.save(tmp_path, auto_class=getattr(transformers, f"AutoModelFor{head}"))
    with pytest.raises(NotImplementedError, match=r"(classifier|qa_outputs)\.weight.*pooling="):
        load("feature-extraction", tmp_path)
    expected = reference_vectors(*reference, [PROMPT], 48, "cls")
    encoders.assert_close(load("feature-extraction", tmp_path, pooling="cls")([PROMPT]), expected)
    encoders.add_modules(tmp_path, ["Pooling"], {"pooling_mode_cls_token": True})
    encoders.assert_close(load("feature-extraction", tmp_path)([PROMPT]), expected)


@pytest.mark.parametrize(
    ("variant", "changes"),
    [
        ("mistral", MIXED),
        ("qwen2", WINDOWS | {"max_window_layers": 1}),
        ("qwen3", WINDOWS | MIXED),
        ("llama3", {"original_max_position_embeddings": 8}),
        ("gpt2-untied", {"num_attention_heads": 4}),
    ],
)
def test_a_decoder_follows_its_settings(tmp_path, variant, changes):
    save(tmp_path, variant)
    ids = list(range(10, 26))
    before = decoders.all_logits(load("text-generation", tmp_path)._model, ids)
    edit(tmp_path / "config.json", **changes)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    expected = theirs(torch.tensor([ids])).logits[0].detach().numpy()
    generate = load("text-generation", tmp_path)
    assert abs(expected - before).max() > 0.01
    np.testing.assert_allclose(decoders.all_logits(generate._model, ids), expected, atol=1e-4)
    tokens = reference_tokens(theirs, generate._tokenizer.encode(PROMPT), 8)
    assert generated(generate, PROMPT, max_new_tokens=8)[1] == tokens


@pytest.mark.parametrize(
    ("variant", "file", "changes"),
    [
        ("distilbert", "config.json", {"num_attention_heads": 4}),
        ("bert", "1_Pooling/config.json", {"pooling_mode": ["mean"]}),
    ],
)
def test_an_encoder_follows_its_settings(tmp_path, variant, file, changes):
    task = save(tmp_path, variant)
    encoders.add_modules(tmp_path, ["Pooling"], {})
    edit(tmp_path / "sentence_distilbert_config.json", max_seq_length=5)
    edit(tmp_path / file, **changes)
    theirs = [
        x.from_pretrained(tmp_path) for x in (transformers.AutoModel, transformers.AutoTokenizer)
    ]
    np.testing.assert_allclose(
        [answer(task, tmp_path)], reference_vectors(*theirs, [PROMPT], 5), atol=1e-4
    )


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"problem_type": "regression"}),
        ("config.json", {"problem_type": "multi_label_classification"}),
        ("preprocessor_config.json", {"do_normalize": None}),
        ("processor_config.json", {"image_processor": {"size": 32, "image_std": [0.2] * 3}}),
    ],
)
def test_a_classifier_follows_its_settings(tmp_path, file, changes):
    task = save(tmp_path, "vit")
    edit(tmp_path / file, **changes)
    processor = transformers.ViTImageProcessorPil.from_pretrained(tmp_path)
    theirs = transformers.pipeline(task, str(tmp_path), image_processor=processor, device="cpu")
    expected = theirs(Image.fromarray(picture(40, 50)))
    assert answer(task, tmp_path) == [
        x | {"score": pytest.approx(x["score"], abs=1e-4)} for x in expected
    ]


@pytest.mark.parametrize(
    ("variant", "file", "changes"),
    [
        ("llama", "config.json", {"is_causal": False}),
        ("llama", "config.json", {"sliding_window": 3}),
        ("llama", "config.json", {"attention_chunk_size": 4}),
        ("llama", "config.json", {"per_layer_config": {"0": {"rms_norm_eps": 1}}}),
        ("llama", "config.json", {"transformers_weights": "other.safetensors"}),
        ("gpt2", "config.json", {"prefix": "Story: "}),
        ("gpt2", "config.json", {"layer_types": MIXED["layer_types"]}),
        ("mistral", "config.json", {"layer_types": ["full_attention", "chunked_attention"]}),
        ("qwen3", "config.json", {"rope_parameters": {"full_attention": {"rope_theta": 5}}}),
        ("gpt2", "generation_config.json", {"max_time": 1}),
        ("gpt2", "generation_config.json", {"cache_implementation": "quantized"}),
        ("gpt2", "adapter_config.json", {"peft_type": "LORA"}),
        ("bert", "config.json", {"is_causal": True}),
        ("bert", "sentence_bert_config.json", {"processor_kwargs": {"truncation_side": "left"}}),
        ("bert", "sentence_bert_config.json", {"transformer_task": "fill-mask"}),
        ("bert", "sentence_bert_config.json", {"query_length": 4}),
        ("bert", "config_sentence_transformers.json", {"model_type": "SparseEncoder"}),
        ("vit", "preprocessor_config.json", {"default_to_square": False, "size": 32}),
    ],
)
def test_other_settings_are_refused_by_name(tmp_path, variant, file, changes):
    task = save(tmp_path, variant)
    encoders.add_modules(tmp_path, ["Pooling"], {})
    edit(tmp_path / file, **changes)
    with pytest.raises(
        NotImplementedError, match=file if "adapter" in file else next(iter(changes))
    ):
        load(task, tmp_path)


def test_a_module_of_the_models_own_is_refused(tmp_path):
    task = save(tmp_path, "bert")
    modules = [{"path": "", "type": "custom.Transformer"}, {"path": "1", "type": "custom.Pooling"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(NotImplementedError, match=r"custom\.Transformer"):
        load(task, tmp_path)
