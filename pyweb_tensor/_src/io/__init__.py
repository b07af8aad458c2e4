"""Files: downloads, safetensors, NumPy's formats, checkpoints and the Hub."""
