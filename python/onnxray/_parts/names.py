"""The names of the parts' files, and of the tensors that pass between them."""

WHOLE = "model.onnx"

# An encoder-decoder's are optimum's.
ENCODER, MERGED_DECODER = "encoder_model.onnx", "decoder_model_merged.onnx"
ENCODED = "last_hidden_state"
BRANCH = "use_cache_branch"
# What the decoder calls the inputs of the whole model, and the encoder's result.
IN_DECODER = {
    "decoder_input_ids": "input_ids",
    "attention_mask": "encoder_attention_mask",
    ENCODED: "encoder_hidden_states",
}
# The encoder's result among the whole model's outputs.
ENCODER_OUTPUT = "encoder_last_hidden_state"

# A decoder whose text holds images or recordings.
MEDIA_ENCODERS = {"image": "vision_encoder.onnx", "audio": "audio_encoder.onnx"}
EMBEDDING, DECODER = "embedding.onnx", "decoder.onnx"
EMBEDDED = "inputs_embeds"

# Each kind of model's last part comes last. A folder may still hold an older whole file.
KINDS = ((ENCODER, MERGED_DECODER), (*MEDIA_ENCODERS.values(), EMBEDDING, DECODER), (WHOLE,))


def is_cross_cache(name: str) -> bool:
    return name.endswith((".encoder.key", ".encoder.value"))


def as_past(present: str) -> str:
    return present.replace("present", "past_key_values", 1)
