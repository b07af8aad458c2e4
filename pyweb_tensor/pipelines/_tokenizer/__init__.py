"""tokenizer.json in plain Python, with the ids of `tokenizers`, which has no build for browsers."""


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"tokenizer.json has {what}, which is not supported in a browser")
