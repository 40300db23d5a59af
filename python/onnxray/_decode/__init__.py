"""The child process that turns images, sound, text, tables and JSON into a model's tensors."""
