"""Tokenizers and chat templates in Chromium, whose Python has its own version of Unicode."""

import json
import subprocess
import sys

import transformers
from chat_cases import CHAT, TEMPLATES
from tiny_models import save_tokenizer
from tokenizer_cases import HUB, definition, sweep

SCRIPT = """
import json
from pathlib import Path

from pyweb_tensor._src.backends.steps import run_async
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.pipelines._chat import load_chat
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._tokenizer.tokenizer import load_tokenizer

asked, answers = json.loads(Path("asked.json").read_text()), {"prompts": []}
for name, (encoded, decoded) in asked["sweeps"].items():
    tokenizer = await run_async(load_tokenizer(ModelSource(Path(name)), Config({})))
    answers[name] = [
        [[text, tokenizer.encode(text)] for text, _ in encoded],
        [[ids, tokenizer.decode(ids)] for ids, _ in decoded],
    ]
source = ModelSource(Path("chat"))
values = (await run_async(load_tokenizer(source, Config({})))).config.values
for template in asked["templates"]:
    prompt = await run_async(load_chat(source, Config(values | {"chat_template": template})))
    answers["prompts"].append(prompt(asked["chat"]))
print(json.dumps(answers))
"""


def test_ids_and_prompts_are_the_desktops(tmp_path):
    sweeps = {name: list(sweep(name, 150, seed=1)) for name in [*HUB, "llama2", "llama3"]}
    for name in sweeps:
        (tmp_path / name).mkdir()
        (tmp_path / name / "tokenizer.json").write_text(definition(name), "utf-8")
    save_tokenizer(tmp_path / "chat")
    apply = transformers.AutoTokenizer.from_pretrained(tmp_path / "chat").apply_chat_template
    prompts = [
        apply(CHAT, chat_template=x, tokenize=False, add_generation_prompt=True) for x in TEMPLATES
    ]
    asked = {"sweeps": sweeps, "templates": TEMPLATES, "chat": CHAT}
    (tmp_path / "asked.json").write_text(json.dumps(asked))
    (tmp_path / "app.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pyweb_tensor.cli", "run", "app.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == sweeps | {"prompts": prompts}
