"""Files: downloads, safetensors, NumPy's formats, and the Hub."""
