"""The page for a database of series."""

import numpy as np
import pytest
from playwright.sync_api import expect

import gemdb
from tests.web.browser.steps import button, fits_a_phone

ROWS = np.random.default_rng(0).uniform(1, 9, size=(30, 16)).round(3)
FIRST_ID = 2**53 + 1  # JavaScript's numbers would round it.


@pytest.fixture
def series(tmp_path):
    with gemdb.open_series(tmp_path / "s.gem", length=16, radius=2, normalize="z") as db:
        yield db


def paste(page, text):
    page.fill("#query", text)
    button(page, "Find").click()


def test_ids_stay_exact_and_pasted_text_is_never_guessed_at(visit, series):
    series.add(ROWS, FIRST_ID + np.arange(30), metadata={"odd": np.arange(30) % 2})
    page = visit(series)
    best, verdict = page.locator(".best h3"), page.locator("#verdict")
    expect(page.locator("#about")).to_contain_text("30 series")
    expect(page.locator("#query")).to_have_value(str(FIRST_ID))
    page.get_by_label("How many").fill("3")
    page.get_by_label("Only where").fill("odd=0")
    button(page, "Find").click()
    nearest = series.knn(ROWS[0], 3, exclude=[FIRST_ID], where={"odd": 0}).ids
    expect(page.locator(".match h3")).to_have_text([f"Series {id}" for id in nearest])
    expect(page.locator(".best .x span")).to_have_text(["0", "Sample", "15"])
    expect(page.locator(".best .y span")).to_have_count(3)
    page.get_by_label("Only where").fill("")

    paste(page, " ".join(f"{value:.3f}".replace(".", ",") for value in ROWS[2]))
    expect(page.locator("#advice")).to_contain_text("decimal mark or a thousands separator")
    page.get_by_label("Decimal mark").select_option("Comma")
    button(page, "Find").click()
    expect(best).to_have_text(f"Series {FIRST_ID + 2}")
    expect(page.locator("#asked")).to_contain_text("Read 1 series of 16 samples")
    page.get_by_label("Decimal mark").select_option("Detect")

    page.get_by_label("Series are").select_option("Columns")
    paste(page, "\n".join(f"{a}\t{b}" for a, b in ROWS[[4, 6]].T))
    expect(verdict).to_have_text("Which series is the query?")
    page.locator("#choices button").last.click()
    expect(best).to_have_text(f"Series {FIRST_ID + 6}")
    assert fits_a_phone(page)

    page.get_by_label("Series are").select_option("Detect")
    paste(page, "\t".join(map(str, [*ROWS[0, :5], "", *ROWS[0, 5:]])))
    expect(page.locator("#advice")).to_contain_text("sample 6 is missing")
    expect(page.locator(".match")).to_have_count(0)


def test_a_database_of_recordings_is_searched(visit, series):
    series.recordings.add("walk/1", ROWS.ravel())
    page = visit(series)
    expect(page.locator("#about")).to_contain_text("1 long recording")
    expect(page.locator("#query")).not_to_be_empty()
    paste(page, " ".join(map(str, ROWS.ravel()[200:240])))
    expect(page.locator(".best h3")).to_have_text("walk/1, from sample 200")
    expect(page.locator(".best .x span")).to_have_text(["200", "Sample", "239"])
