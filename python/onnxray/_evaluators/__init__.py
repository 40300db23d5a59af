"""Evaluators with the interface of ``onnx.reference``: ``run(None, feeds)``."""
