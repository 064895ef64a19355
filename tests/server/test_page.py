import pytest
from playwright.sync_api import expect
from support.servers import serving

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors, hosts = context.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].partition(":")[0]))
        yield page
        assert not errors and hosts == {"127.0.0.1"}


def test_a_search_by_keyboard_can_be_shared_and_played(page, url):
    page.goto(url)
    page.get_by_label("Filter by name").fill("COUNT")
    expect(page.locator("#videos li")).to_have_count(1)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#hits li")).to_have_count(11)
    page.get_by_label("Other videos only").uncheck()
    page.locator("#start").press("PageUp")
    expect(page.locator("#hits li")).to_have_count(12)
    assert "start=1.2" in page.url
    page.goto(page.url)
    expect(page.locator("#start-text")).to_have_text("0:01.2")
    expect(page.locator("#hits li").first).to_contain_text("count.avi")
    page.locator("#hits button").first.press("Enter")
    video = page.locator("video")
    expect(video).to_have_js_property("videoHeight", 288)
    expect(video).not_to_have_js_property("currentTime", 0)
    page.keyboard.press("Escape")
    expect(page.locator("#player")).to_be_hidden()


def test_odd_names_stay_text_and_fit_a_narrow_screen(page, url):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(url)
    for name in ("<img src=x onerror", "50% #1 'it'", "é%2F"):
        page.locator("#videos button", has_text=name).click()
        expect(page.locator("#query-title")).to_contain_text(name)
        expect(page.locator("#hits li")).to_have_count(11)
        expect(page.locator("#strip img").first).to_have_js_property("naturalHeight", 144)
    assert page.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, 360]


def test_files_and_empty_and_failed_states(page, url, library):
    page.goto(f"{url}/?video=gone.mp4")
    expect(page.locator("#hits-status.error")).to_contain_text("no video gone.mp4")
    page.get_by_label("Filter by name").fill("zzz")
    expect(page.locator("#videos-status")).to_have_text("No video has that name.")
    page.locator("#file").set_input_files({"name": "a.mp4", "mimeType": "video/mp4", "buffer": b"<html>"})
    expect(page.locator("#hits-status.error")).to_contain_text("web page")
    page.locator("#file").set_input_files(library[0] / "blue/blue3.mp4")
    expect(page.locator("#hits li").first).to_contain_text("blue/blue3.mp4")


def test_logging_in(page, library):
    with serving("--feats", library[1], "--videos", library[0], token="sesame-1234") as url:
        page.goto(f"{url}/?video=count.avi")
        for token in ("wrong", "sesame-1234"):
            page.get_by_label("needs its token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#login-status")).to_have_text("That is not this server's token." * (token == "wrong"))
        expect(page.locator("#hits img").first).to_have_js_property("naturalHeight", 144)
        assert "sesame" not in page.url
