"""The page in a real browser, and the JSON API, against a real resolver."""

import base64
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need
from tests.support.resolving import (
    ask,
    couples,
    misspelt,
    page_address,
    send,
    settled,
    start_resolver,
    together,
)
from tests.support.system import System, wait_for

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>{{ 7 * 7 }}"
MARKED_ID = "a/\"'><b>&#?=%20</b>"
TOKEN = "a-token-that-is-long-enough"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(path, "the page's tests need chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails the test if the browser reports an error, such as a style that the page's policy forbids."""
    errors = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        opened = context.new_page()
        opened.on("pageerror", errors.append)
        opened.on("console", lambda each: "status of 4" in each.text or errors.append(each.text))
        yield opened
    assert not errors


@pytest.fixture(scope="module")
def running(kafka, record_model, tmp_path_factory):
    """The tests share it, so each keeps to records of its own."""
    records = couples(80, alone=30)
    records["a/twin"] = misspelt(records["a/0"], 5)
    records["a/zoe"] = {"name": "Zoë O'Neill", "street": "北京市海淀区", "town": "Aachen"}
    records[MARKED_ID] = {"name": MARKUP, MARKUP: "in a field's name", "town": "markup"}
    with System(kafka.address, tmp_path_factory.mktemp("page")) as system:
        system.publish(record_model)
        system.start("worker")
        system.start("match")
        system.address, system.records = page_address(start_resolver(system)), records
        send(system, records)
        settled(system)
        wait_for(lambda: ask(system.address, "/api/search?q=x")[1]["unindexed"] == 0, "the index")
        yield system


def test_find_a_record_split_a_wrong_merge_and_undo_it(running, page):
    before = together(running, "a/0", "a/twin")
    page.goto(running.address)
    page.keyboard.press("/")
    page.keyboard.type(running.records["a/0"]["name"].upper()[:6])
    page.keyboard.press("Enter")
    page.locator("li", has_text="a/twin").get_by_role("link").click()
    expect(page.locator("main")).to_contain_text("3 records")
    assert page.locator("tr", has_text="street").locator("mark").count()
    assert not page.locator("tr", has_text="town").locator("mark").count()

    page.get_by_role("button", name="Split off a/twin").click()
    expect(page.get_by_role("status")).to_contain_text("You split this record off")
    after = together(running, "a/0", "a/twin", same=False)
    assert after["a/0"]["entity"] == after["b/0"]["entity"] == before["a/0"]["entity"]
    page.wait_for_load_state()
    page.keyboard.press("u")
    together(running, "a/0", "a/twin")


def test_merge_another_in_and_be_told_of_a_contradiction(running, page):
    page.goto(f"{running.address}/entity?id=a/1")
    page.get_by_role("link", name="Merge another in").click()
    page.get_by_role("searchbox").fill("a/100")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Merge").first.click()
    expect(page.locator("main")).to_contain_text("3 records")
    together(running, "b/1", "a/100")

    assert ask(running.address, "/api/verdicts", {"a": "a/100", "b": "a/101", "same": True}) == (
        200,
        {"applied": True},
    )
    page.goto(f"{running.address}/why?a=a/1&b=a/101")
    expect(page.locator("main")).to_contain_text("It follows from the verdicts")
    expect(page.locator(".waterfall")).to_contain_text("street")
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_contain_text(
        "a/1 and a/100 are the same; a/100 and a/101 are the same"
    )
    assert running.count("dlq") == 0
    page.get_by_role("button", name="Withdraw").last.click()
    together(running, "a/1", "a/101", same=False)


def test_review_with_one_key_then_undo(running, page):
    settled(running)
    page.goto(f"{running.address}/review")
    a, b = page.locator(".records thead a").all_inner_texts()
    was_together = "one entity" in page.locator("h2", has_text="For now").inner_text()
    page.keyboard.press("n" if was_together else "y")
    expect(page.locator(".rows li").first).to_contain_text(f"{a} and {b}")
    expect(page.locator(".rows li").first).to_contain_text("split" if was_together else "merged")
    assert page.locator(".records thead a").all_inner_texts() != [a, b]
    together(running, a, b, same=not was_together)

    page.wait_for_load_state()
    page.keyboard.press("u")
    expect(page.locator("main")).not_to_contain_text(f"{a} and {b}")
    together(running, a, b, same=was_together)


def test_markup_stays_text_and_every_screen_fits_a_narrow_window(running, page):
    page.set_viewport_size({"width": 360, "height": 700})
    queries = {"search": {"q": MARKUP}, "entity": {"id": MARKED_ID}, "why": {"a": MARKED_ID, "b": "a/zoe"}}
    for path in [*(f"/{name}?{urlencode(query)}" for name, query in queries.items()), "/", "/review"]:
        page.goto(running.address + path)
        assert "?" not in path or MARKUP in page.locator("main").inner_text()
        assert page.locator("main img, main script, main b").count() == 0 and page.title() != "run"
        assert page.locator("html").bounding_box()["width"] == 360
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(f"{running.address}/entity?{urlencode({'id': MARKUP})}")
    assert "There is no record" in page.get_by_role("alert").inner_text() and page.title() != "run"


@pytest.mark.parametrize("text", ["zoe", "O'NEILL aach", "海淀", "a/zoe", 'zoë" (*'])
def test_search_takes_any_text(running, text):
    hits = ask(running.address, f"/api/search?{urlencode({'q': text})}")[1]["hits"]
    assert [each["record"]["id"] for each in hits] == ["a/zoe"]


def test_the_api_is_described_and_has_limits(running):
    address = running.address
    assert {"/api/entity", "/api/why", "/api/verdicts"} < ask(address, "/api/openapi.json")[1]["paths"].keys()
    entity = ask(address, "/api/record?id=a/7")[1]["entity"]
    pages = [ask(address, f"/api/entity?id={entity}&limit=1&offset={at}")[1] for at in (0, 1)]
    assert {each["records"][0]["id"] for each in pages} == {"a/7", "b/7"}
    assert ask(address, "/api/record?id=nobody")[0] == 404
    assert ask(address, "/api/why?a=a/7&b=a/7")[0] == 400
    assert ask(address, "/api/search?q=a&limit=101")[0] == 422
    assert ask(address, "/api/verdicts", {"a": "a/7", "b": "b/7"})[0] == 422
    assert ask(address, "/api/verdicts", {"a": "a/7", "b": "nobody", "same": True})[0] == 404
    assert ask(address, "/api/verdicts", {"a": "a" * 70_000})[0] == 413


def test_other_hosts_and_other_sites_are_refused(running):
    address, verdict = running.address, {"a": "a/8", "b": "b/8", "same": False}
    written = running.count("verdicts")
    assert ask(address, "/api/record?id=a/8", Host="localhost:1")[0] == 200
    for host in ("other.example", "localhost.other.example", "other.example@localhost"):
        assert ask(address, "/api/record?id=a/8", Host=host)[0] == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert ask(address, "/api/verdicts", verdict, Origin=origin)[0] == 403
    assert ask(address, "/split", b"id=a/8", Sec_Fetch_Site="cross-site")[0] == 403
    assert running.count("verdicts") == written


def test_an_empty_system_behind_a_token(system, browser):
    refused = system.run("resolver", "--state", system.folder / "open", "--page-host", "0.0.0.0", check=False)
    assert refused.returncode == 1 and "needs a token" in refused.stderr

    resolver = start_resolver(system, env={"SNAPSTREAM_PAGE_TOKEN": TOKEN})
    address, wrong = page_address(resolver), base64.b64encode(b"me:wrong").decode()
    for header in ("", "Bearer wrong", f"Basic {wrong}", "Basic ?"):
        assert ask(address, "/api/overview", Authorization=header)[0] == 401
    assert ask(address, "/api/review", Authorization=f"Bearer {TOKEN}", Host="own.example")[1]["pairs"] == []
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        page = context.new_page()
        expected = {"/": "No records yet", "/search?q=x": "No record has", "/review": "Nothing to review"}
        for path, text in expected.items():
            page.goto(address + path, timeout=60_000)
            expect(page.locator("main")).to_contain_text(text)
    assert settled(system) == {}
    assert TOKEN not in resolver.log and "ERROR" not in resolver.log
