"""Each kind of page as a reader meets it: offline, narrow, by keyboard, saved and printed."""

import base64
import io
import re
import time
from xml.etree import ElementTree

import pandas as pd
import pypdf
import pytest

import simest
from simest.cli import main
from simest.report import Page, new_figure, write_fit_page
from tests.manual import DESIGN, STUDY

KINDS = ("study", "sse", "bootstrap", "vpc", "fit", "paper", "profile", "scm", "design")
WIDE = pd.DataFrame({"row": ["first", "second"]} | {f"c{k}": [70_001 + k, 80_001 + k] for k in range(39)})


def write_paper(folder):
    page = Page("A paper")
    page.section("Its figure")
    page.figure(new_figure()[0], "A figure", "figure_1")
    page.claim("The same", 1, 1.1, 0.1)
    page.claim("Not the same", 1, 2, 0.1, link="wide")
    page.table(WIDE, "A wide table", "wide", folded=True)
    page.listing("A listing", "x " * 200 + "endofline")
    page.add_comparison()
    folder.mkdir(parents=True)
    for name, content in {**page.files, "index.html": page.render()}.items():
        (folder / name).write_bytes(content)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    top = tmp_path_factory.mktemp("pages")
    fit = simest.fit("oral1", simest.simulate("oral1", DESIGN, seed=1))
    simest.run(STUDY | {"report": {"criteria": {"near": "TVCL > 6"}, "parameters": ["TVCL"]}}, top / "study", workers=0)
    fixed = {"fixed": {"extends": "oral1", "theta": {"TVKA": {"fixed": True}}}}
    simest.sse(fit, samples=4, alternative_models=fixed, out=top / "sse", workers=0)
    simest.bootstrap(fit, samples=5, out=top / "bootstrap", workers=0)
    simest.vpc(fit, samples=10, stratify_on="SEX", lloq=1, out=top / "vpc", workers=0)
    write_fit_page(fit, top / "fit.html")
    write_paper(top / "paper" / "report")
    fit.data.to_frame().to_csv(data := top / "data.csv", index=False)
    assert main(["llp", "oral1", str(data), "-thetas=1", f"-directory={top / 'profile' / 'report'}"]) == 0
    assert main(["scm", "oral1", str(data), "--relations", "CL=WT", f"-directory={top / 'scm' / 'report'}"]) == 0
    (design := top / "design.yaml").write_text(
        "{subjects: 20, doses: [{amount: 500}], samples: [1, 3, {free: [4, 30]}]}"
    )
    assert main(["optimise", "oral1", str(design), "--no-proof", "--out", str(top / "design" / "report")]) == 0
    return {kind: top / "fit.html" if kind == "fit" else top / kind / "report" / "index.html" for kind in KINDS}


def visit(browser, page, width=1200):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(page.as_uri())


def each(browser, selector, expression):
    return browser.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
    )


def printed(browser):
    data = browser.execute_cdp_cmd("Page.printToPDF", {})["data"]  # print_page gives up after 10 s
    document = pypdf.PdfReader(io.BytesIO(base64.b64decode(data)))
    return "\n".join(sheet.extract_text() for sheet in document.pages)


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_opens_with_its_answer_and_fits_a_phone(browser, pages, kind):
    visit(browser, pages[kind], 400)
    each(browser, "details", "e.open = true")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 400
    assert each(browser, ".answer b", "e.getBoundingClientRect().bottom")[0] < 800
    assert kind == "paper" or each(browser, "dt", "e.textContent")[0] == ("Search" if kind == "design" else "Method")
    assert min(each(browser, "img", "e.naturalWidth * e.width")) > 700**2  # drawn, and large enough to read
    anchors = each(browser, "[id]", "e.id")
    assert len(set(anchors)) == len(anchors)
    assert set(each(browser, "a[href^='#']", "e.hash.slice(1)")) <= set(anchors)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("kind", KINDS)
def test_every_figure_and_table_offers_its_files(browser, pages, kind):
    visit(browser, pages[kind])
    offered = "[...e.querySelectorAll('a[download]')].map(a => a.textContent).join()"
    assert set(each(browser, "figure", offered)) == {"SVG,PNG"}
    assert set(each(browser, "section > details:has(table)", offered)) == {"CSV"}
    for name, address in each(browser, "a.download", "[e.download, e.getAttribute('href')]"):
        inside = address.startswith("data:")
        content = base64.b64decode(address.partition(",")[2]) if inside else (pages[kind].parent / address).read_bytes()
        if name.endswith(".svg"):
            assert ElementTree.fromstring(content).tag.endswith("svg")
        else:
            assert content.startswith(b"\x89PNG") if name.endswith(".png") else len(pd.read_csv(io.BytesIO(content)))


def test_a_click_saves_a_figure_from_a_page_that_is_one_file(browser, pages, tmp_path):
    visit(browser, pages["fit"])
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.find_element("css selector", "#residuals a[download$='png']").send_keys("\n")
    for _ in range(600):
        if (tmp_path / "residuals.png").exists():
            break
        time.sleep(0.1)
    assert (tmp_path / "residuals.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", KINDS)
def test_every_number_in_a_table_is_printed(browser, pages, kind):
    visit(browser, pages[kind])
    numbers = set(each(browser, ".scroll td.n", "e.firstChild.textContent.trim()"))
    assert numbers
    assert not numbers - set(re.split(r"[\s±]+", printed(browser)))


def test_a_wide_table_is_printed_in_pieces_that_each_fit_the_sheet(browser, pages):
    visit(browser, pages["paper"], 700)  # the width of A4 within the margins
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        edges = each(browser, "#wide .paper table", "e.checkVisibility() && e.getBoundingClientRect().right")
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert len(edges) > 1
    assert all(0 < edge <= 700 for edge in edges)
    text = printed(browser)
    assert text.count("second") == len(edges)
    assert "endofline" in text


def test_the_keyboard_reaches_the_contents_unfolds_and_scrolls(browser, pages):
    from selenium.webdriver import ActionChains, Keys

    def tab_to(selector):
        for _ in range(40):
            ActionChains(browser).send_keys(Keys.TAB).perform()
            if browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
                return ActionChains(browser)
        pytest.fail(f"Tab does not reach {selector}.")

    visit(browser, pages["vpc"], 400)
    tab_to("nav a").send_keys(Keys.ENTER).perform()
    assert browser.current_url.endswith("#visual-predictive-check")
    tab_to("#vpc .scroll")
    tab_to("summary").send_keys(Keys.ENTER).perform()
    assert each(browser, "#vpc_log", "e.checkVisibility()") == [True]


def test_a_paper_s_page_leads_from_each_verdict_to_its_evidence(browser, pages):
    visit(browser, pages["paper"])
    assert each(browser, ".answer li a", "[e.textContent.split(':')[0], e.hash]") == [
        ["The same", "#figure_1"],
        ["Not the same", "#wide"],
    ]
