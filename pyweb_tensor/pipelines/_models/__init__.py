"""The machinery of `pw.pipeline`: architectures, tokenizers, preprocessing and decoding."""
