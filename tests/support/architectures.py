"""The architectures of the coverage table, as the configs that their libraries default to.

Those have the sizes of a published checkpoint, so they go through the same shrinking as a hub id.
"""

import json
from pathlib import Path

_LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1 + index / 100 for index in range(48)],
    "long_factor": [1.0 + index for index in range(48)],
}
_DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 10000.0}
_GRID_TEXT = {"rope_parameters": {"rope_type": "default", "mrope_section": [16, 24, 24]}}
_GEMMA_VISION = {"image_size": 896, "patch_size": 14, "vision_use_head": False}

# By task, each name with its model class and the settings that differ from the defaults.
ARCHITECTURES = {
    "text-generation": {
        "Llama": ("LlamaForCausalLM", {"num_key_value_heads": 8}),
        "Llama, dynamic RoPE": ("LlamaForCausalLM", {"rope_parameters": _DYNAMIC_ROPE}),
        "Phi-3, long RoPE": (
            "Phi3ForCausalLM",
            {"rope_parameters": _LONG_ROPE, "max_position_embeddings": 131072},
        ),
        "Phi": ("PhiForCausalLM", {}),
        "Qwen2": ("Qwen2ForCausalLM", {}),
        "Qwen3": ("Qwen3ForCausalLM", {"num_key_value_heads": 8}),
        "Gemma 2": ("Gemma2ForCausalLM", {}),
        "Gemma 3": ("Gemma3ForCausalLM", {}),
        "Mistral": ("MistralForCausalLM", {}),
        "GPT-2": ("GPT2LMHeadModel", {}),
        "GPT-NeoX": ("GPTNeoXForCausalLM", {}),
        "OPT": ("OPTForCausalLM", {}),
        "BLOOM": ("BloomForCausalLM", {}),
        "Falcon": ("FalconForCausalLM", {}),
        "OLMo 2": ("Olmo2ForCausalLM", {}),
        "Cohere 2": ("Cohere2ForCausalLM", {}),
        "LFM2": ("Lfm2ForCausalLM", {"full_attn_idxs": [2, 5, 8]}),
        "Mamba": ("MambaForCausalLM", {}),
    },
    "MoE": {
        "Mixtral": ("MixtralForCausalLM", {}),
        "Qwen3-MoE": ("Qwen3MoeForCausalLM", {}),
        "gpt-oss": ("GptOssForCausalLM", {}),
        "DeepSeek-V3": ("DeepseekV3ForCausalLM", {}),
    },
    "text2text-generation": {
        "T5": ("T5ForConditionalGeneration", {}),
        "mT5": ("MT5ForConditionalGeneration", {}),
        "Marian": ("MarianMTModel", {}),
        "M2M-100": ("M2M100ForConditionalGeneration", {}),
    },
    "summarization": {
        "BART": ("BartForConditionalGeneration", {"task_specific_params": {"summarization": {}}}),
        "Pegasus": ("PegasusForConditionalGeneration", {}),
    },
    "automatic-speech-recognition": {
        "Whisper": ("WhisperForConditionalGeneration", {}),
        "Moonshine": ("MoonshineForConditionalGeneration", {}),
        "wav2vec 2.0": ("Wav2Vec2ForCTC", {}),
    },
    "fill-mask": {
        "BERT": ("BertForMaskedLM", {}),
        "RoBERTa": ("RobertaForMaskedLM", {}),
        "ALBERT": ("AlbertForMaskedLM", {}),
        "ModernBERT": ("ModernBertForMaskedLM", {}),
    },
    "text-classification": {
        "DistilBERT": ("DistilBertForSequenceClassification", {}),
        "DeBERTa-v2": ("DebertaV2ForSequenceClassification", {"relative_attention": True}),
        "ELECTRA": ("ElectraForSequenceClassification", {}),
        "Qwen2 classifier": ("Qwen2ForSequenceClassification", {}),
    },
    "feature-extraction": {
        "XLM-RoBERTa": ("XLMRobertaModel", {}),
        "DINOv2": ("Dinov2Model", {}),
        "T5 encoder": ("T5EncoderModel", {}),
    },
    "sentence-similarity": {"MiniLM (BERT)": ("BertModel", {}), "MPNet": ("MPNetModel", {})},
    "image-classification": {
        "ViT": ("ViTForImageClassification", {}),
        "BEiT": ("BeitForImageClassification", {"use_relative_position_bias": True}),
        "ResNet": ("ResNetForImageClassification", {}),
        "ConvNeXt": ("ConvNextForImageClassification", {}),
        "Swin": ("SwinForImageClassification", {}),
    },
    "zero-shot-image-classification": {"CLIP": ("CLIPModel", {}), "SigLIP": ("SiglipModel", {})},
    "object-detection": {
        "DETR": ("DetrForObjectDetection", {}),
        "YOLOS": ("YolosForObjectDetection", {}),
    },
    "zero-shot-object-detection": {"OWL-ViT": ("OwlViTForObjectDetection", {})},
    "image-segmentation": {"SegFormer": ("SegformerForSemanticSegmentation", {})},
    "depth-estimation": {"Depth Anything": ("DepthAnythingForDepthEstimation", {})},
    "document-question-answering": {"LayoutLMv3": ("LayoutLMv3ForQuestionAnswering", {})},
    "audio-classification": {"AST": ("ASTForAudioClassification", {})},
    "text-to-speech": {"VITS": ("VitsModel", {})},
    "mask-generation": {"SAM": ("SamModel", {})},
    "image-text-to-text": {
        "LLaVA": ("LlavaForConditionalGeneration", {}),
        "Gemma 3 multimodal": ("Gemma3ForConditionalGeneration", {"vision_config": _GEMMA_VISION}),
        "Qwen2-VL": (
            "Qwen2VLForConditionalGeneration",
            {"text_config": _GRID_TEXT, "vision_config": {"hidden_size": 8192}},
        ),
        "Qwen2.5-VL": (
            "Qwen2_5_VLForConditionalGeneration",
            {
                "text_config": _GRID_TEXT,
                "vision_config": {"hidden_size": 1280, "out_hidden_size": 8192},
            },
        ),
        "Phi-4 multimodal": ("Phi4MultimodalForCausalLM", {}),
    },
    "text-to-image": {
        "Stable Diffusion U-Net": ("UNet2DConditionModel", {"sample_size": 64}),
        "Stable Diffusion 3": ("SD3Transformer2DModel", {}),
        "FLUX": ("FluxTransformer2DModel", {}),
    },
    "image-to-video": {
        "Stable Video Diffusion": ("UNetSpatioTemporalConditionModel", {"sample_size": 96}),
        "Wan": ("WanTransformer3DModel", {}),
    },
}
BY_NAME = {
    name: (task, *entry)
    for task, entries in ARCHITECTURES.items()
    for name, entry in entries.items()
}


def write(name, folder):
    """Makes `folder` a model with no weights, and returns it."""
    task, kind, settings = BY_NAME[name]
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if task in ("text-to-image", "image-to-video"):
        saved = {"_class_name": kind}
    else:
        import transformers

        model_type = getattr(transformers, kind).config_class.model_type
        saved = {"architectures": [kind], "model_type": model_type}
    (folder / "config.json").write_text(json.dumps(saved | settings))
    if task == "sentence-similarity":
        (folder / "modules.json").write_text("[]")
    return folder
