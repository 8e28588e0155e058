import io
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

import gemdb
from gemdb import starter
from tests.conftest import need

ODE = starter.song("ode-to-joy").melody
TITLE = '<script>x</script> $\\bad$ [red] "曲" \x1b[2J'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("odd") / "odd.gem") as database:
        database.add([gemdb.Song(TITLE, ODE), starter.song("greensleeves")])
        yield database


def test_a_page_stands_alone_and_titles_stay_text(odd, tmp_path):
    report = gemdb.explain(odd, starter.hum("ode-to-joy"), song="greensleeves")
    report.save(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert TITLE.replace("\x1b", " ") in page.text
    assert [address[:5] for address in page.addresses] == ["data:"] * 9
    assert "\x1b" not in str(report)


def test_results_are_tables_at_a_prompt_and_in_a_notebook(odd):
    matches = odd.search(starter.hum("ode-to-joy"))
    for result, word in ((matches, "[red]"), (odd.knn(ODE), "[red]"), (matches.stats, "r-tree")):
        page = Page(result._repr_html_())
        assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
        assert word in page.text
        assert word in repr(result)
        assert "\x1b" not in repr(result)


def test_neighbours_show_their_first_rows(series):
    assert repr(series.knn(series[7], 1)).split() == ["#", "id", "distance", "1", "7", "0"]
    lines = repr(series.knn([series[7], series[8]], 15)).splitlines()
    assert lines[16].split() == ["1", "1", "8", "0"]
    assert (len(lines), set(lines[-1].split())) == (22, {"..."})


def test_a_notebook_gets_charts(series):
    assert len(re.findall("<img", gemdb.inspect(series)._repr_html_())) == 2


@pytest.fixture(scope="module")
def phone():
    chromium = shutil.which("chromium")
    need(chromium, "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 390, "height": 800})


@pytest.mark.parametrize("kind", ["inspect", "sweep", "explain"])
def test_a_page_fits_a_phone_and_follows_dark_mode(phone, odd, series, tmp_path, kind):
    report = {
        "inspect": lambda: gemdb.inspect(odd, sample=1),
        "sweep": lambda: gemdb.sweep(series, sample=1, size=50),
        "explain": lambda: gemdb.explain(odd, starter.hum("ode-to-joy")),
    }[kind]()
    report.save(tmp_path / "page.html")
    phone.goto((tmp_path / "page.html").as_uri())
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(phone.locator("td, img, p, pre").evaluate_all(edges)) <= 390
    # A chart that is not shrunk has its text at the size at which it was drawn.
    assert (
        min(phone.locator("img").evaluate_all("all => all.map(i => i.width / i.naturalWidth)")) >= 1
    )
    for scheme, brightness in (("light", 1.0), ("dark", 0.1)):
        phone.emulate_media(color_scheme=scheme)
        for shot in (phone.screenshot(), phone.locator("img").first.screenshot()):
            assert np.median(imread(io.BytesIO(shot))[..., :3]) == pytest.approx(
                brightness, abs=0.02
            )


def test_a_page_that_cannot_be_written(series, tmp_path):
    with pytest.raises(gemdb.InputError, match="missing"):
        gemdb.inspect(series).save(tmp_path / "missing" / "page.html")
