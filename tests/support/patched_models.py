"""Tiny transformers models behind flat tensors, each with calls unlike its example."""

import math
from typing import NamedTuple

import pytest
import torch
import transformers
import transformers.models.mamba.modeling_mamba
from transformers import DynamicCache, EncoderDecoderCache

from exported_runs import DYNAMIC, Calls

SIZES = {
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WINDOW = 5
ROWS_AND_COLUMNS = {0: DYNAMIC, 1: DYNAMIC}
CACHED = {0: DYNAMIC, 2: DYNAMIC}


class Case(NamedTuple):
    model: torch.nn.Module
    example: tuple
    shapes: tuple
    others: list


def tokens(batch, length):
    return torch.randint(3, 60, (batch, length))


def padded(batch, length, padding=0):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, :padding] = 0
    return mask


def decoder(kind, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def flat(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def filled(tensors, config=None):
    cache = DynamicCache(config=config)
    for index in range(len(tensors) // 2):
        cache.update(tensors[2 * index], tensors[2 * index + 1], index)
    return cache


class Wrapper(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model


class Logits(Wrapper):
    def forward(self, input_ids):
        return self.model(input_ids, use_cache=False).logits


class Step(Wrapper):
    def forward(self, input_ids, mask, past):
        cache = filled(past, self.model.config)
        if not torch.compiler.is_exporting():
            # The reference is the cache as generate() would have it.
            for layer in cache.layers:
                layer.cumulative_length = mask.shape[1] - input_ids.shape[1]
        logits = self.model(input_ids, mask, past_key_values=cache).logits
        return logits, flat(cache)


def without_cache(kind, **options):
    others = [(tokens(*shape),) for shape in [(1, 1), (3, 8), (2, 9), (1, 30)]]
    return Case(Logits(decoder(kind, **options)), (tokens(2, 3),), (ROWS_AND_COLUMNS,), others)


def with_cache(kind, example=(2, 2, 3), **options):
    model = decoder(kind, **options)

    @torch.no_grad()
    def call(batch, past, new, padding=0):
        mask = padded(batch, past + new, padding)
        cache = model(tokens(batch, past), mask[:, :past]).past_key_values
        return tokens(batch, new), mask, [tensor.contiguous() for tensor in flat(cache)]

    first = call(*example)
    empty = (tokens(2, 9), padded(2, 9), [torch.zeros(2, 1, 0, 8) for _ in first[2]])
    others = [
        empty,
        call(1, 1, 1),
        call(3, 4, 1),
        call(2, 5, 2, 2),
        call(2, 11, 1, 3),
        call(2, 9, 7, 6),
    ]
    shapes = (ROWS_AND_COLUMNS, ROWS_AND_COLUMNS, [CACHED] * len(first[2]))
    return Case(Step(model), first, shapes, others)


class Encode(Wrapper):
    def forward(self, input_ids):
        return self.model.encoder(input_ids).last_hidden_state


class TranslateStep(Wrapper):
    def forward(self, input_ids, mask, decoder_ids, past):
        cache = EncoderDecoderCache(filled(past[:2]), filled(past[2:]))
        logits = self.model(input_ids, mask, decoder_ids, past_key_values=cache).logits
        return logits, flat(cache.self_attention_cache), flat(cache.cross_attention_cache)


def t5():
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=64, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    model = transformers.T5ForConditionalGeneration(config).eval()

    @torch.no_grad()
    def call(batch, source, past, new, padding=0):
        encoder = tokens(batch, source), padded(batch, source, padding)
        tensors = [torch.zeros(batch, 2, 0, 8) for _ in range(4)]
        if past:
            cache = model(*encoder, tokens(batch, past)).past_key_values
            tensors = flat(cache.self_attention_cache) + flat(cache.cross_attention_cache)
        return *encoder, tokens(batch, new), [tensor.contiguous() for tensor in tensors]

    shapes = (ROWS_AND_COLUMNS,) * 3 + ([CACHED] * 4,)
    others = [call(1, 7, 0, 1), call(3, 20, 6, 1, 2), call(2, 3, 0, 12, 1)]
    return Case(TranslateStep(model), call(2, 5, 4, 3), shapes, others)


def t5_encoder():
    return Case(Encode(t5().model.model), (tokens(2, 5),), (ROWS_AND_COLUMNS,), [])


class Describe(Wrapper):
    def forward(self, input_ids, pixels):
        return self.model(input_ids, pixel_values=pixels, use_cache=False).logits


def llava():
    torch.manual_seed(0)
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(
            num_attention_heads=2, image_size=8, patch_size=4, **vision
        ),
        text_config=transformers.LlamaConfig(**SIZES),
        image_token_index=63,
        vision_feature_layer=-1,
    )

    def call(length, *starts):
        """Each row has an image of four tokens at each of its starts."""
        ids = tokens(len(starts), length)
        for row, places in zip(ids, starts, strict=True):
            for start in places:
                row[start : start + 4] = 63
        return ids, torch.randn(sum(map(len, starts)), 3, 8, 8)

    model = Describe(transformers.LlavaForConditionalGeneration(config))
    others = [call(5, [1]), call(12, [0, 6], [], [8])]
    return Case(model, call(7, [1], [2]), (ROWS_AND_COLUMNS, {0: DYNAMIC}), others)


class Repeats(torch.nn.Module):
    def forward(self, images, points):
        return images.repeat_interleave(points.shape[1], 0)


def repeats():
    def call(batch, objects):
        return torch.randn(batch, 2, 3, 3), torch.randn(batch, objects)

    return Case(Repeats(), call(2, 3), ({0: DYNAMIC}, ROWS_AND_COLUMNS), [call(3, 5), call(1, 1)])


class Policy(torch.nn.Module):
    def forward(self, logits):
        return torch.distributions.Categorical(logits=logits).entropy()


def policy():
    # Dynamo turns the checks off for good, once any test has used it.
    torch.distributions.Distribution.set_default_validate_args(True)
    return Case(Policy(), (torch.randn(2, 5),), ({0: DYNAMIC},), [(torch.randn(3, 5),)])


class Masked(Wrapper):
    def forward(self, input_ids, mask):
        return self.model(input_ids, mask, use_cache=False).logits


def sparse():
    """The rows are padded at their ends, where a query selects no key."""
    ranks = {"kv_lora_rank": 4, "q_lora_rank": 4, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4}
    index = {"index_topk": 6, "index_head_dim": 8, "index_n_heads": 16}
    model = decoder(
        "deepseek_v32", num_key_value_heads=2, head_dim=4, v_head_dim=4, **ranks, **index
    )
    example, *others = [(tokens(2, n), padded(2, n, 2).flip(1)) for n in (4, 6, 13)]
    return Case(Masked(model), example, (ROWS_AND_COLUMNS,) * 2, others)


class DescribeGrids(Wrapper):
    def forward(self, input_ids, pixels, grids):
        places = torch.arange(input_ids.shape[1]).expand(3, 1, -1)
        images = {"pixel_values": pixels, "image_grid_thw": grids}
        return self.model(input_ids, position_ids=places, use_cache=False, **images).logits


def image_list():
    torch.manual_seed(0)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 2}
    vision |= {"patch_size": 2, "out_hidden_size": 16, "num_position_embeddings": 9}
    config = transformers.Qwen3VLConfig(
        text_config=SIZES | {"rope_parameters": rope},
        vision_config=vision | {"deepstack_visual_indexes": [0]},
        image_token_id=63,
    )

    def call(*grids):
        patches = sum(map(math.prod, grids))
        ids = torch.cat([tokens(1, 2), torch.full((1, patches // 4), 63), tokens(1, 1)], 1)
        return ids, torch.randn(patches, 24), torch.tensor(grids)

    model = DescribeGrids(transformers.Qwen3VLForConditionalGeneration(config).eval())
    others = [call((1, 6, 2)), call((1, 2, 2), (2, 4, 6), (1, 8, 4))]
    shapes = ({1: DYNAMIC}, {0: DYNAMIC}, {0: DYNAMIC})
    return Case(model, call((1, 2, 4), (1, 4, 4)), shapes, others)


def angle():
    others = [(torch.zeros(3), torch.tensor([0.0, -1.0, 1.0]))]
    return Case(Calls(torch.atan2), (torch.randn(3), torch.randn(3)), None, others)


class Groups(torch.nn.Module):
    def forward(self, held, counts):
        """``counts`` has the number of tokens before each place. The last token is new."""
        layer = transformers.cache_utils.DynamicCompressedLayer()
        layer.compressed_states["indexer"] = held.clone()
        return layer.update_compressed_states(held[:, :1] + 1, counts, 1, group_size=2)


def groups():
    example, *others = [
        (torch.randn(1, (past + 1) // 2, 3), torch.arange(past + 2)[None]) for past in (5, 6, 9, 2)
    ]
    return Case(Groups(), example, ({1: DYNAMIC}, {1: DYNAMIC}), others)


def mamba():
    if not hasattr(transformers.models.mamba.modeling_mamba, "mamba_scan_forward"):
        pytest.skip("this transformers has Mamba's loop in another place, which is not patched")
    return without_cache("mamba", state_size=4)


class Classify(Wrapper):
    def forward(self, pixels):
        return self.model(pixels).last_hidden_state


def beit():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "patch_size": 4}
    config = transformers.BeitConfig(
        num_hidden_layers=1, image_size=8, use_relative_position_bias=True, **sizes
    )
    model = transformers.BeitModel(config).eval()
    for weight in model.parameters():
        weight.data.normal_()
    example, *others = [(torch.randn(2, 3, *size),) for size in [(12, 16), (8, 8), (16, 12)]]
    return Case(Classify(model), example, ({2: DYNAMIC, 3: DYNAMIC},), others)


DYNAMIC_ROPE = {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 4.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "short_factor": [1.0, 1.1, 1.2, 1.3],
    "long_factor": [2.0, 3.0, 4.0, 5.0],
    "original_max_position_embeddings": 8,
}
CASES = {
    "dynamic_rope": lambda: without_cache(
        "llama", rope_parameters=dict(DYNAMIC_ROPE), max_position_embeddings=8
    ),
    "long_rope": lambda: without_cache(
        "phi3",
        rope_parameters=dict(LONG_ROPE),
        max_position_embeddings=32,
        original_max_position_embeddings=8,
    ),
    "mixtral": lambda: without_cache("mixtral", num_local_experts=4),
    "gemma2": lambda: with_cache("gemma2", sliding_window=WINDOW, num_hidden_layers=2),
    "mistral": lambda: with_cache("mistral", sliding_window=WINDOW),
    "one_token": lambda: with_cache("llama", example=(1, 1, 1)),
    "t5": t5,
    "t5_encoder": t5_encoder,
    "llava": llava,
    "repeats": repeats,
    "policy": policy,
    "sparse": sparse,
    "image_list": image_list,
    "angle": angle,
    "groups": groups,
    "mamba": mamba,
    "beit": beit,
}
