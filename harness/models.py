"""Unmodified `transformers` models with random weights: one tiny layer for the tests, real widths for the benchmark."""

from dataclasses import dataclass

import torch
import transformers

_TINY = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "vocab_size": 96}
_TINY_DECODER = _TINY | {"num_key_value_heads": 2, "head_dim": 8}
_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}


@dataclass(frozen=True)
class Architecture:
    config: str
    model: str
    tiny: dict
    real: dict
    batch: tuple[int, int]  # real samples, and tokens or pixels a side


ARCHITECTURES = {
    "llama": Architecture("LlamaConfig", "LlamaForCausalLM", _TINY_DECODER, _8B | {"vocab_size": 128256}, (2, 2048)),
    "qwen3": Architecture(
        "Qwen3Config", "Qwen3ForCausalLM", _TINY_DECODER, _8B | {"intermediate_size": 12288}, (2, 2048)
    ),
    "gemma2": Architecture("Gemma2Config", "Gemma2ForCausalLM", _TINY_DECODER, {}, (2, 2048)),
    "gpt2": Architecture(
        "GPT2Config", "GPT2LMHeadModel", {"n_embd": 32, "n_head": 4, "vocab_size": 96, "n_positions": 64}, {}, (8, 1024)
    ),
    "bert": Architecture("BertConfig", "BertForMaskedLM", _TINY, {}, (32, 512)),
    "vit": Architecture(
        "ViTConfig", "ViTForImageClassification", _TINY | {"image_size": 32, "patch_size": 8}, {}, (64, 224)
    ),
    "mixtral": Architecture(
        "MixtralConfig", "MixtralForCausalLM", _TINY_DECODER | {"num_local_experts": 4}, {}, (2, 2048)
    ),
    "convnext": Architecture(
        "ConvNextConfig",
        "ConvNextForImageClassification",
        {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1], "image_size": 32, "layer_scale_init_value": 0.5},
        {"depths": [1, 1, 2, 1]},
        (64, 224),
    ),
}


def make_model(name, real=False, layers=1, **more):
    """In training mode. A tiny one has no dropout, so that two runs can be compared."""
    row = ARCHITECTURES[name]
    fields = row.real if real else row.tiny
    depth = {} if "depths" in fields else {"num_hidden_layers": layers}  # ConvNeXt's stages differ, so it keeps them
    config = getattr(transformers, row.config)(**fields, **depth, **more)
    config.use_cache = False
    if not real:
        for field, value in config.to_dict().items():
            if ("dropout" in field or "pdrop" in field) and value:
                setattr(config, field, 0.0)
    model = getattr(transformers, row.model)(config).train()
    if row.model == "GPT2LMHeadModel":
        model.loss_type = "ForCausalLM"  # its default, of which it would otherwise warn, breaking the graph
    return model


def make_batch(model, samples, length):
    """Keywords for a call that gives a loss. `length` is ignored for images."""
    config = model.config
    if model.main_input_name == "pixel_values":
        pixels = torch.randn(samples, 3, config.image_size, config.image_size, dtype=model.dtype)
        return {"pixel_values": pixels, "labels": torch.randint(config.num_labels, (samples,))}
    tokens, labels = torch.randint(config.vocab_size, (2, samples, length)).unbind()
    return {"input_ids": tokens.clone(), "labels": labels.clone()}
