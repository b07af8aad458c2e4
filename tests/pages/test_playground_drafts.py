"""The playground never loses a draft, or runs one unasked. Python is replaced by an echo."""

import pytest
from playwright.sync_api import expect

from tests.pages.driving import TIMEOUT, assert_accessible, settle
from tests.pages.test_playground import editor

ECHO_WORKER = """
onmessage = ({ data: { id, method, args } }) => {
  const output = { kind: "stdout", text: `ran ${args[0]}` };
  if (method !== "start") postMessage({ type: "output", output });
  postMessage({ type: "outcome", id, value: method === "start" ? { kind: "wasm", name: "" } : [] });
};
"""
FULL_STORAGE = (
    "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }"
)
BLOCKED_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw new Error() } })"


@pytest.fixture
def context(chromium, site_url):
    with chromium.new_context(base_url=site_url) as context:
        context.set_default_timeout(TIMEOUT)
        context.route(
            "**/shared/worker.js",
            lambda route: route.fulfill(body=ECHO_WORKER, content_type="text/javascript"),
        )
        yield context


def ready(page):
    expect(page.get_by_role("button", name="Run")).to_be_enabled()
    settle(page)
    return page


def new_tab(context):
    page = context.new_page()
    page.goto("playground/")
    return ready(page)


def write(page, text):
    editor(page).press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def pick_fusion(page):
    page.get_by_label("Example").select_option("fusion")
    expect(editor(page)).to_contain_text("dispatch")


def drafts(page):
    """The text of each draft that the picker offers."""
    texts = []
    for key in page.locator("#drafts option").evaluate_all("all => all.map(one => one.value)"):
        page.get_by_label("Example").select_option(key)
        texts.append(editor(page).inner_text())
    return texts


def test_a_keystroke_in_an_example_starts_another_draft(context):
    page = new_tab(context)
    write(page, "<b>mine</b>")
    pick_fusion(page)
    editor(page).press("ControlOrMeta+Home")
    page.keyboard.type("##")
    first, second = drafts(new_tab(context))
    assert first == "<b>mine</b>"
    assert second.startswith("##")
    assert page.locator("#drafts option").first.inner_text() == "Draft 1: <b>mine</b>"
    editor(page).blur()  # Or its cursor would never stop blinking.
    assert_accessible(page)


def test_undo_stops_at_the_text_that_was_opened(context):
    page = new_tab(context)
    write(page, "mine")
    page.reload()
    editor(ready(page)).press("ControlOrMeta+z")
    pick_fusion(page)
    assert drafts(page) == ["mine"]
    editor(page).press("ControlOrMeta+z")
    assert drafts(new_tab(context)) == ["mine"]


def test_two_tabs_keep_both_versions_and_each_reopens_its_own(context):
    one = new_tab(context)
    write(one, "start")
    two = new_tab(context)
    write(one, "from one")
    expect(two.locator("#drafts option")).to_have_text("Draft 1: from one")
    write(two, "from two")
    one.reload()
    assert editor(ready(one)).inner_text() == "from one"
    assert drafts(new_tab(context)) == ["from one", "from two"]


def test_going_back_runs_no_draft(context):
    page = new_tab(context)
    assert page.text_content("#result").startswith("ran ")
    write(page, "while True: pass")
    pick_fusion(page)
    page.goto("manual/index.html")
    page.go_back()
    assert editor(ready(page)).inner_text() == "while True: pass"
    assert page.locator("#example option:checked").inner_text().startswith("Draft 1")
    page.get_by_label("Show WGSL").check()
    assert "ran" not in ready(page).text_content("#result")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#result")).to_have_text("ran while True: pass")


def test_an_example_that_arrives_late_does_not_replace_what_was_typed(context):
    held = []
    context.route("**/first_steps.py", lambda route: held.append(route))
    page = context.new_page()
    with page.expect_request("**/first_steps.py"):
        page.goto("playground/")
    write(page, "mine")
    held[0].continue_()
    assert editor(ready(page)).inner_text() == "mine"
    assert "ran" not in page.text_content("#result")


def test_the_draft_of_the_first_release_opens_and_goes_only_on_request(context):
    page = new_tab(context)
    page.evaluate("localStorage.setItem('pyweb_tensor.playground.draft', 'old')")
    page.reload()
    assert editor(ready(page)).inner_text() == "old"
    page.get_by_role("button", name="Delete draft").click()  # Playwright answers no.
    assert drafts(page) == ["old"]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete draft").click()
    expect(editor(page)).to_contain_text("pyweb_tensor")
    assert drafts(new_tab(context)) == []


@pytest.mark.parametrize("breakage", [FULL_STORAGE, BLOCKED_STORAGE], ids=["full", "blocked"])
def test_a_draft_that_cannot_be_stored_is_kept_and_the_visitor_warned(context, breakage):
    context.add_init_script(breakage)
    page = new_tab(context)
    write(page, "mine")
    pick_fusion(page)
    assert drafts(page) == ["mine"]
    expect(page.get_by_text("Copy your code")).to_be_visible()
    with page.expect_event("dialog") as leaving:
        page.close(run_before_unload=True)
    assert leaving.value.type == "beforeunload"
    leaving.value.accept()
