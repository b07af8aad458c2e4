"""Getting a copy of all that a pipeline needs of a model."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.io import safetensors
from pyweb_tensor._src.io.contents import Contents, replacing
from pyweb_tensor._src.io.entries import listed
from pyweb_tensor._src.io.files import refuse_impostor
from pyweb_tensor._src.io.sources import ONNX_MODELS, WEIGHTS, ModelSource

SETTINGS = (
    *("config.json", "generation_config.json", "preprocessor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"),
    *("adapter_config.json", "processor_config.json"),
    *(f"sentence_{x}_config.json" for x in ("roberta", "distilbert", "camembert", "xlm-roberta")),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
)
EXTERNAL_DATA = ("_data", ".data")  # What Optimum and PyTorch add to an ONNX file's name.


class Copier:
    """Fetches and checks files. With no `folder`, they stay in the Hub's cache."""

    def __init__(self, source: ModelSource, folder: Path | None) -> None:
        self.source = source
        self.folder = folder
        self.sizes: dict[str, int] = {}  # Of the files so far.

    def copy(self, names: Sequence[str]) -> Steps[None]:
        for name in names:
            yield from self._copy(name)

    def copy_model(self) -> Steps[None]:
        yield from self._copy_weights()
        has_weights = self.sizes.keys() & {WEIGHTS, WEIGHTS + safetensors.INDEX}
        origin = Path(self.source.name).expanduser().resolve()
        if self.folder and has_weights and self.folder.resolve() != origin:
            safetensors.remove_stale(self.folder / WEIGHTS, self.sizes)
        for name in SETTINGS:
            yield from self._copy_if_present(name)
        if "modules.json" in self.sizes:
            for module in json.loads((yield from self.source.read("modules.json")) or "[]"):
                if module.get("path"):
                    yield from self._copy_if_present(f"{module['path']}/config.json")

    def _copy_weights(self) -> Steps[None]:
        if (yield from self._copy_if_present(WEIGHTS)):
            return
        index = WEIGHTS + safetensors.INDEX
        if (yield from self.source.read(index)) is not None:
            homes = yield from self.source.weight_map(index)
            yield from self.copy([*sorted(set(homes.values())), index])
            return
        for name in ONNX_MODELS:
            if (yield from self._copy_if_present(name)):
                for suffix in EXTERNAL_DATA:
                    yield from self._copy_if_present(name + suffix)
                return
        error = self.source.lacks(f"no {WEIGHTS}, {index} or {ONNX_MODELS[0]}")
        raise FileNotFoundError(f"{error}; check its name, or list the files to get after it")

    def _copy_if_present(self, name: str) -> Steps[bool]:
        with suppress(FileNotFoundError):
            yield from self._copy(name)
        return name in self.sizes

    def _copy(self, name: str) -> Steps[None]:
        def keep(contents: Contents) -> Steps[int]:
            if name.endswith(".safetensors"):
                yield from safetensors.parse(contents, listed)
            elif not name.endswith(".html"):
                yield from refuse_impostor(contents)
            if self.folder:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(self.folder / name) as file:
                    yield from contents.copy_to(file)
            return contents.size

        self.sizes[name] = yield from self.source.with_file(name, keep)
