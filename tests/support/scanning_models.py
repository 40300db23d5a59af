"""Tiny decoders that carry a state of fixed size, and mixtures that loop over their experts."""

from patched_models import ROWS_AND_COLUMNS, Case, Wrapper, decoder, tokens, without_cache


class Continued(Wrapper):
    """Reads a prompt and then more tokens, and returns the state after both."""

    def forward(self, prompt, more):
        first = self.model(prompt, use_cache=True)
        name, cache = next(item for item in first.items() if item[0] != "logits")
        second = self.model(more, use_cache=True, **{name: cache})
        if isinstance(cache, list):
            return first.logits, second.logits, second[name]
        held = [vars(cache.layers[0]).get(key, {}) for key in ("conv_states", "recurrent_states")]
        states = [state for table in held for state in table.values()]
        return first.logits, second.logits, states or cache.linear_cache[-1]


def continued(kind, **options):
    model = Continued(decoder(kind, **options))
    sizes = [(2, 6, 3), (1, 1, 1), (1, 2, 1), (3, 64, 2), (1, 65, 128), (1, 300, 1)]
    example, *others = [(tokens(batch, a), tokens(batch, b)) for batch, a, b in sizes]
    return Case(model, example, (ROWS_AND_COLUMNS,) * 2, others)


def delta_rule():
    heads = {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
    widths = {"linear_key_head_dim": 4, "linear_value_head_dim": 6}
    kinds = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    return continued("qwen3_5_text", **heads, **widths, **kinds)


def mamba2():
    sizes = {"num_heads": 4, "n_groups": 2, "state_size": 4, "chunk_size": 8}
    return continued("mamba2", time_step_limit=(0.0, 0.05), **sizes)


def lightning():
    kinds = {"num_hidden_layers": 2, "layer_types": ["full_attention", "linear_attention"]}
    return continued("minimax", block_size=16, num_local_experts=2, **kinds)


def zamba():
    kinds = {
        "num_hidden_layers": 2,
        "layers_block_type": ["mamba", "hybrid"],
        "tie_word_embeddings": False,
    }
    return continued("zamba", mamba_d_state=4, **kinds)


def mlstm():
    case = without_cache("xlstm", hidden_size=128, num_heads=2, chunk_size=8)
    return case._replace(others=[*case.others, (tokens(1, 65),)])


def dbrx():
    attention = {"kv_n_heads": 1, "rope_theta": 100.0, "clip_qkv": 8.0}
    experts = {"ffn_hidden_size": 16, "moe_num_experts": 4, "moe_top_k": 2}
    return without_cache("dbrx", d_model=16, attn_config=attention, ffn_config=experts)


CASES = {
    "delta_rule": delta_rule,
    "mamba2": mamba2,
    "zamba": zamba,
    "lightning": lightning,
    "rwkv": lambda: continued("rwkv", num_hidden_layers=2, attention_hidden_size=16),
    "mlstm": mlstm,
    "dbrx": dbrx,
}
