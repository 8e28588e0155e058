import pytest

from gemdb import InputError
from gemdb.common.text import decode_text, find_encoding


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        *((title, "cp1252") for title in ("Für Elise", "À la claire fontaine", "¿Qué será?")),
        *((title, "cp1252") for title in ("Don’t – “x”", "Été", "Größe", "Hjärtats saga")),
        *((title, "cp1252") for title in ("Valse à Jo", "Ó Ró", "Tarantella è bella")),
        ("Я и ты", "cp1251"),
        ("月亮代表我的心", "gb18030"),
        ("さくらさくら", "cp932"),
        ("O’Neill’s March", "cp1252"),
        ("Подмосковные вечера", "cp1251"),
        ("Во поле берёза стояла", "koi8-r"),
        ("Szła dzieweczka", "cp1250"),
        ("아리랑", "cp949"),
        *(("é", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
    ],
)
def test_text_is_decoded(title, encoding):
    text = f"id,title\r\n1,{title}\r\n"
    assert decode_text(text.encode(encoding)) == text


def test_only_a_detected_code_page_is_a_guess():
    assert find_encoding("Für Elise".encode("cp1252")).guessed
    assert not find_encoding("Für Elise".encode("cp1252"), encoding="cp1252").guessed
    assert not find_encoding("Für Elise".encode()).guessed
    assert not find_encoding(b"Elise").guessed


def test_the_words_decide():
    title = "Калинка".encode("cp1251")
    assert find_encoding(b"T:" + title + b" CDEF|" * 99, words=title).name == "cp1251"


def test_the_first_accent_may_come_late():
    text = "1,a\n" * 100_000 + "2,é"
    assert decode_text(text.encode()) == text


def test_a_given_encoding_wins_unless_it_cannot_be_right():
    data = "Für Elise".encode("mac_roman")
    assert decode_text(data, encoding="mac_roman") == "Für Elise"
    with pytest.raises(InputError, match="not in utf-8"):
        decode_text(data, encoding="utf-8")
    with pytest.raises(InputError, match="not an encoding"):
        decode_text(data, encoding="klingon")


@pytest.mark.parametrize("title", ["Ø", "£5 ©"])
def test_signs_too_few_to_tell_a_code_page_are_reported_as_a_guess(title):
    data = title.encode("cp1252")
    assert find_encoding(data).guessed
    assert decode_text(data, encoding="cp1252") == title
