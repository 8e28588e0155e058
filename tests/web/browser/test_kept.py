"""Labelling hums, and the list of those that were kept."""

import zipfile

import pytest
from playwright.sync_api import expect

import gemdb
from gemdb.common.tables import read_records
from gemdb.web.access import Access
from tests.web.browser.steps import (
    TOKEN,
    TYPED_ODE,
    button,
    fits_a_phone,
    pick_song,
    sing,
    type_melody,
    upload,
)


@pytest.fixture
def hums(db):
    return gemdb.KeptHums.beside(db.path)


def labels(hums):
    return [(row["song"], row["singer"]) for row in hums.rows().values()]


def test_a_double_click_keeps_and_undo_gives_the_label_before(visit, db, hums):
    page = visit(db)
    note = page.locator("#kept-note")
    type_melody(page, TYPED_ODE)
    agree = button(page, "That’s it: Ode to Joy")
    agree.dblclick()
    expect(note).to_have_text("Kept as Ode to Joy.")
    agree.click()
    button(page, "It was this song").click()
    pick_song(page, "greensleeves")
    expect(note).to_have_text("Kept as Greensleeves.")
    button(page, "Undo").dblclick(delay=100)
    expect(note).to_have_text("Kept as Ode to Joy.")
    assert labels(hums) == [("ode-to-joy", "")]
    button(page, "Undo").click()
    expect(note).to_contain_text("Say which song")
    assert labels(hums) == []


def test_a_hum_can_still_be_labelled_after_the_next_query(visit, db, hum, hums):
    page = visit(db)
    earlier, asked = button(page, "Hum of"), page.locator("#asked")
    names = []
    for _ in range(2):
        button(page, "Start recording").click()
        sing(page, hum, 0, 15)
        expect(page.locator("#verdict")).to_have_text("Best match")
        names.append(asked.inner_text())
    expect(earlier).to_have_count(1)
    type_melody(page, TYPED_ODE)
    expect(earlier).to_have_count(2)
    assert fits_a_phone(page)

    earlier.last.click()
    expect(asked).to_have_text(names[0])
    button(page, "That’s it: Ode to Joy").click()
    expect(page.locator("#kept-note")).to_have_text("Kept as Ode to Joy.")
    earlier.click()
    expect(asked).to_have_text(names[1])
    expect(earlier).to_have_count(0)  # Neither a typed query nor a hum that is kept is listed.
    assert labels(hums) == [("ode-to-joy", "")]


def test_a_hum_that_somebody_else_kept_stays_theirs(visit, db, hum, hums):
    hums.keep(hum, "hum.wav", song="greensleeves", singer="Åsa")
    page = visit(db, "kept")
    page.get_by_label("Singer").fill("Bo")
    page.get_by_role("link", name="Find", exact=True).click()
    upload(page, "#file", {"hum.wav": hum})
    button(page, "That’s it: Ode to Joy").click()
    expect(page.locator("#kept-note")).to_have_text("Kept as Ode to Joy.")
    assert labels(hums) == [("ode-to-joy", "Åsa")]
    button(page, "Undo").click()
    expect(page.locator("#kept-note")).to_have_text("Kept as Greensleeves.")
    expect(button(page, "Undo")).to_be_hidden()
    assert labels(hums) == [("greensleeves", "Åsa")]


def test_hums_are_played_relabelled_exported_and_deleted(visit, db, hum, hums):
    hums.keep(f"{TYPED_ODE}\n".encode(), None, song="happy-birthday", singer="Bo")
    hums.keep(hum, "hum.wav", song="greensleeves", singer="")
    page = visit(db, "kept")
    expect(page.locator("#view-kept pre")).to_have_text(TYPED_ODE)
    button(page, "Play the hum of Happy Birthday").click()
    expect(page.locator("#player p")).to_have_text("The notes")
    button(page, "Play the hum of Greensleeves").click()
    expect(page.locator("#player p")).to_have_text("The recording")
    assert page.evaluate("[tones.length, clips.length]") == [12, 1] and fits_a_phone(page)

    button(page, "Relabel the hum of Happy Birthday").click()
    button(page, "Stop", exact=True).click()  # It can be reached from within the dialog.
    pick_song(page, "ode to joy")
    expect(button(page, "Relabel the hum of Ode to Joy")).to_be_visible()
    assert labels(hums) == [("ode-to-joy", "Bo"), ("greensleeves", "")]

    with page.expect_download() as download:
        button(page, "Export").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        _, row = read_records(archive.read("hums.csv"), required=["query", "song"])
        assert (archive.read(row.fields["query"]), row.fields["song"]) == (hum, "greensleeves")
    page.once("dialog", lambda question: question.accept())
    button(page, "Delete the hum of Greensleeves").click()
    expect(page.locator("#view-kept .tally")).to_have_text("1 hum")


def test_the_token_dialog_says_when_the_token_was_wrong(visit, db, hums):
    page = visit(db, access=Access(token=TOKEN))
    type_melody(page, TYPED_ODE)
    button(page, "That’s it").first.click()
    token, wrong = page.get_by_label("The server printed it"), page.get_by_text("token is wrong")
    token.fill("not-the-token")
    expect(wrong).to_be_hidden()
    page.keyboard.press("Enter")
    expect(wrong).to_be_visible()
    token.fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#kept-note")).to_have_text("Kept as Ode to Joy.")
    assert labels(hums) == [("ode-to-joy", "")]


def test_the_printed_address_gives_its_token_to_a_page_that_is_open(visit, db):
    page = visit(db, access=Access(token=TOKEN))
    address = page.url.rstrip("#")
    page.goto(f"{address}#token={TOKEN}")
    expect(page).to_have_url(address)
    page.get_by_role("link", name="Kept hums").click()
    expect(page.locator("#view-kept .tally")).to_contain_text("None yet")
