"""The pages that run a pretrained model, which a server on loopback gives them."""

import contextlib
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pyweb_tensor.cli._server import serve
from tests.pages.driving import NO_JSPI, assert_accessible, settle, started

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGES = ["Knead the dough, naïvely 🙂", "<b>Restart</b> the router.", "The train leaves at 11."]
QUERY = "My internet is down"
RECORD_PROGRESS = """() => {
    window.reports = [];
    new MutationObserver(() => reports.push([bar.value, fetched.textContent]))
        .observe(fetched, { childList: true });
}"""
STOP_SOON = """() => {
    new MutationObserver(() => {
        if (chat.lastChild?.textContent.length > 20) document.getElementById("stop").click();
    }).observe(chat, { childList: true, subtree: true });
}"""


@pytest.fixture
def loaded(visit, site_folder):
    """Opens a page, and has it load the model in a folder."""

    @contextlib.contextmanager
    def open_page(path, folder, device="wasm", **options):
        # One by one, since those in the Hub's cache are links out of their folder.
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        files = {f"/model/{path.relative_to(folder).as_posix()}/": path for path in paths}
        with (
            serve({"/": site_folder, **files}) as origin,
            visit(path, base=f"{origin}/", device=device, optional="/model/", **options) as page,
        ):
            started(page, device).evaluate(RECORD_PROGRESS)
            page.get_by_label("Model: a name").fill(f"{origin}/model")
            page.get_by_role("button", name="Load").click()
            expect(page.locator("#fetched")).to_have_text(re.compile("Loaded|No model"))
            settle(page)
            assert page.text_content("#problem") == ""
            yield page

    return open_page


def ranked(page):
    texts = page.locator(".ranking span:first-child").all_inner_texts()
    scores = [float(x.rstrip("%")) for x in page.locator(".ranking code").all_inner_texts()]
    return dict(zip(texts, scores, strict=True))


def test_semantic_search_with_the_real_model(loaded):
    """On Wasm, as a browser with no GPU runs it. A software adapter would take minutes."""
    from huggingface_hub import snapshot_download

    from tests.pipelines.tiny_models import reference_vectors, transformers

    folder = snapshot_download(MINILM, allow_patterns=["*.json", "model.safetensors"])
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    query, *vectors = reference_vectors(model, tokenizer, [QUERY, *PASSAGES], 256, normalize=True)

    with loaded("search.html", folder, in_worker=NO_JSPI) as page:
        reports = page.evaluate("reports")
        assert any(0 < done < 1 and "safetensors: " in label for done, label in reports), reports
        assert next(iter(ranked(page))).startswith("Restart the router")
        page.get_by_label("Your text").fill("\n\n".join(PASSAGES))
        page.get_by_role("button", name="Search").click()
        expect(page.locator(".ranking li")).to_have_count(3)
        scores = ranked(page)
        assert next(iter(scores)) == PASSAGES[1]
        assert [scores[text] for text in PASSAGES] == pytest.approx(vectors @ query, abs=1e-3)
        assert_accessible(page)


@pytest.mark.slow
def test_why_a_model_did_not_load_is_in_view(visit, site_url):
    with visit("search.html", device="wasm", optional="/absent/") as page:
        started(page, "wasm").get_by_label("Model: a name").fill(f"{site_url}absent")
        page.get_by_role("button", name="Load").click()
        expect(page.locator("#problem")).to_contain_text("has no config.json")
        expect(page.locator("#problem")).to_be_in_viewport()


FAKE_MICROPHONE = """() => {
    navigator.mediaDevices.getUserMedia = async () => {
        const context = new AudioContext();
        const tone = context.createOscillator();
        const microphone = context.createMediaStreamDestination();
        tone.connect(microphone);
        tone.start();
        const start = MediaRecorder.prototype.start;
        MediaRecorder.prototype.start = function () {
            this.addEventListener("dataavailable", () => (window.parts = (window.parts ?? 0) + 1));
            start.call(this, 100);
        };
        return (window.microphone = microphone.stream);
    };
}"""


@pytest.mark.slow
def test_a_file_and_the_microphone_are_transcribed(loaded, tmp_path):
    from scipy.io import wavfile

    from tests.pipelines import tiny_models as tiny

    tiny.save_whisper(tmp_path)
    wavfile.write(tmp_path / "mine.wav", 16000, tiny.sound(2))
    reference = tiny.transformers.pipeline("automatic-speech-recognition", tmp_path, num_beams=1)
    expected = reference(tiny.sound(2), return_timestamps=True, max_new_tokens=37)["text"]

    with loaded("transcribe.html", tmp_path, in_worker=NO_JSPI) as page:
        page.locator("#file").set_input_files(tmp_path / "config.json")
        expect(page.locator("#problem")).to_contain_text("as sound")
        page.locator("#file").set_input_files(tmp_path / "mine.wav")
        expect(page.locator("#caption")).to_contain_text("mine.wav")
        assert "".join(page.locator(".transcript span").all_text_contents()) == expected
        assert_accessible(page)

        page.evaluate(FAKE_MICROPHONE)
        page.get_by_role("button", name="Record").click()
        page.wait_for_function("window.parts > 3")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#caption")).to_contain_text("Your recording")
        expect(page.locator(".transcript li").first).to_be_visible()
        assert not page.evaluate("microphone.active")


@pytest.mark.slow
def test_a_picture_is_named(loaded, tmp_path):
    from PIL import Image

    from tests.pipelines.tiny_models import VIT, picture, save_model, transformers

    model = save_model(tmp_path, transformers.AutoModelForImageClassification, "vit", VIT)
    processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    processor.save_pretrained(tmp_path)
    image = Image.fromarray(picture(120, 160))
    image.save(tmp_path / "mine.png")
    scores = model(**processor(image, return_tensors="pt")).logits.softmax(1)[0] * 100
    expected = dict(zip(VIT["id2label"].values(), scores.tolist(), strict=True))

    with loaded("classify.html", tmp_path, "webgpu", in_worker=NO_JSPI) as page:
        page.get_by_label("Your picture").first.set_input_files(tmp_path / "config.json")
        expect(page.locator("#problem")).to_contain_text("as a picture")
        page.locator("#file").set_input_files(tmp_path / "mine.png")
        expect(page.locator(".ranking li")).to_have_count(4)
        assert ranked(page) == pytest.approx(expected, abs=0.06)
        assert_accessible(page)


@pytest.mark.slow
def test_a_chat_is_streamed_and_can_be_stopped_continued_and_cleared(loaded, tmp_path):
    from tests.pipelines import tiny_models as tiny

    model = tiny.save_model(tmp_path, tiny.transformers.AutoModelForCausalLM, "llama", tiny.LLAMA)
    tokenizer = tiny.save_tokenizer(tmp_path, chat_template=tiny.TEMPLATE)
    chat = []

    def say(page, text):
        chat.append({"role": "user", "content": text})
        page.get_by_label("Your message").fill(text)
        page.get_by_label("Your message").press("Enter")
        expect(page.locator("#chat p")).to_have_count(len(chat) + 1)
        settle(page)
        *_, asked, answer = page.locator("#chat p").all_text_contents()
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        tokens = tiny.reference_tokens(model, ids, 100, repetition_penalty=1.1)
        expected = tokenizer.decode(tokens, skip_special_tokens=True)
        assert (asked, answer[:4]) == (text, expected[:4])  # Later, 16 bits may part them.
        assert 20 < len(answer) < len(expected)
        chat.append({"role": "assistant", "content": answer})

    with loaded("generate.html", tmp_path, in_worker=NO_JSPI) as page:
        page.locator("#temperature").fill("0")
        page.evaluate(STOP_SOON)
        say(page, "Why is the sky blue?")
        say(page, "<b>Sure?</b>")
        page.get_by_label("Your message").fill("x" * 500)
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#problem")).to_contain_text("the prompt has")
        expect(page.get_by_label("Your message")).to_have_value("x" * 500)
        page.get_by_role("button", name="New chat").click()
        chat.clear()
        say(page, "Again")
        assert_accessible(page)
