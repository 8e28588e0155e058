import gc
import io
import wave

import numpy as np
import psutil
import pytest

import gemdb
from gemdb.audio import decode as decoding
from gemdb.audio.decode import RATE, NotSoundError, decode, resample
from gemdb.audio.pitch import track_pitch
from tests.audio.sounds import TUNE, encode, heard, voice


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        ("wav", "pcm_u8", 8000),
        ("wav", "pcm_s16le", 11_025),
        ("wav", "pcm_s24le", 96_000),
        ("wav", "pcm_s32le", 48_000),
        ("wav", "pcm_f32le", 44_100),
        ("wav", "pcm_f64le", 16_000),
        ("wav", "pcm_mulaw", 8000),
        ("aiff", "pcm_s16be", 22_050),
        ("caf", "pcm_s16le", 22_050),
        ("flac", "flac", 44_100),
        ("mp3", "mp3", 44_100),
        ("ogg", "vorbis", 44_100),
        ("ogg", "libopus", 48_000),
        ("webm", "libopus", 48_000),
        ("ipod", "aac", 44_100),
        ("adts", "aac", 44_100),
        ("3gp", "aac", 44_100),
        ("avi", "pcm_s16le", 44_100),
        ("asf", "pcm_s16le", 44_100),
    ],
)
@pytest.mark.parametrize("name", ["hum.wav", "hum.mp3"])
def test_a_format_is_known_by_its_content(tmp_path, format, codec, rate, name):
    (tmp_path / name).write_bytes(encode([voice(rate=rate)] * 2, rate, format, codec))
    assert heard(track_pitch(decode(tmp_path / name))) == pytest.approx(TUNE, abs=0.3)


def test_the_sound_of_a_video():
    video = encode(voice(), format="mp4", codec="aac", video=True)
    assert heard(track_pitch(decode(video))) == pytest.approx(TUNE, abs=0.3)
    with pytest.raises(gemdb.InputError, match="no sound track"):
        decode(encode(None, format="mp4", video=True))


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0)])
def test_a_silent_or_inverted_channel_loses_nothing(gains):
    sound = voice()
    samples = decode(encode(np.outer(gains, sound))).samples
    assert abs(np.corrcoef(samples, sound)[0, 1]) > 0.999


@pytest.mark.parametrize(
    ("format", "codec"), [("wav", "pcm_s16le"), ("mp3", "mp3"), ("flac", "flac")]
)
def test_a_recording_that_was_cut_off_gives_its_beginning(format, codec):
    whole = encode(voice(), format=format, codec=codec)
    track = track_pitch(decode(whole[: len(whole) * 3 // 4 | 1]))
    assert heard(track, notes=3) == pytest.approx(TUNE[:3], abs=0.3)


def test_a_loud_side_does_not_replace_the_middle():
    middle, side = voice() / 3, voice(TUNE + 5)
    samples = decode(encode([middle + side, middle - side])).samples
    assert np.corrcoef(samples, middle)[0, 1] > 0.999


@pytest.mark.parametrize(("channels", "used"), [(3, 2), (6, 3), (9, 0), (9, 8), (32, 20)])
def test_sound_on_any_one_of_many_channels(channels, used):
    samples, file = np.zeros((len(voice()), channels), "<i2"), io.BytesIO()
    samples[:, used] = 30_000 * voice()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    assert np.corrcoef(decode(file.getvalue()).samples, voice())[0, 1] > 0.999


@pytest.mark.parametrize(
    "second", [(48_000, 2, "libopus"), (48_000, 1, "libopus"), (22_050, 2, "vorbis")]
)
def test_a_chained_ogg_is_read_to_its_end(second):
    links = [
        encode([voice(TUNE + shift, rate)] * channels, rate, "ogg", codec)
        for shift, (rate, channels, codec) in enumerate([(48_000, 2, "libopus"), second])
    ]
    track = track_pitch(decode(b"".join(links)))
    assert heard(track, 2 * len(TUNE)) == pytest.approx([*TUNE, *TUNE + 1], abs=0.3)


@pytest.mark.parametrize(("plain", "marked"), [(b"mp4a", b"drms"), (b"M4A ", b"M4P ")])
def test_a_protected_file_is_named(plain, marked):
    with pytest.raises(gemdb.InputError, match="copy-protected"):
        decode(encode(voice(), format="ipod", codec="aac").replace(plain, marked))


def test_joined_files_may_change_rate():
    parts = [encode(voice(rate=rate), rate, "adts", "aac") for rate in (44_100, 22_050)]
    assert len(decode(b"".join(parts)).samples) == pytest.approx(2 * len(voice()), rel=0.1)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encode(voice()))
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(NotSoundError):
        decode("list.m3u8")


def test_limits(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_SECONDS", 2)
    with pytest.raises(gemdb.InputError, match="minutes long"):
        decode(encode(voice()))
    with pytest.raises(gemdb.InputError, match="minutes long"):
        resample(gemdb.Audio(np.ones(100), rate=1), RATE)
    with pytest.raises(gemdb.InputError, match="samples a second"):
        decode(encode(voice(), rate=2_000_000))


def test_nan_is_named():
    with pytest.raises(gemdb.InputError, match="NaN"):
        decode(encode(np.append(voice(), np.nan), codec="pcm_f32le"))


@pytest.mark.parametrize(
    ("format", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("webm", "libopus"), ("ipod", "aac")],
)
def test_a_damaged_file_decodes_or_raises_our_error(format, codec):
    random = np.random.default_rng(0)
    whole = np.frombuffer(encode(voice()[:8000], format=format, codec=codec), np.uint8)
    refused = 0
    for _ in range(40):
        damaged = whole.copy()
        damaged[random.integers(-600, 100, 8)] = random.integers(256, size=8)
        try:
            assert decode(damaged.tobytes()).rate == RATE
        except gemdb.InputError:
            refused += 1
    assert refused < 40


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("ogg", "libopus"),
        ("ipod", "aac"),
        ("adts", "aac"),
        ("ipod", "alac"),
        ("matroska", "ac3"),
        ("wv", "wavpack"),
    ],
)
def test_an_excerpt_lies_where_decoding_the_whole_puts_it(tmp_path, format, codec):
    time = np.arange(8 * 48_000) / 48_000
    beep = 0.5 * np.sin(2 * np.pi * 440 * time) * (time > 5.5)
    (path := tmp_path / "song").write_bytes(encode([beep, 0 * beep], 48_000, format, codec))
    onset = (np.abs(decode(path).samples) > 0.1).argmax() / RATE
    for start in (0, 0.5, 5):
        part = decoding.excerpt(path, start, 6 - start)
        left, right = np.abs(part.T / 2**15)
        assert len(part) == (6 - start) * decoding.PLAYING_RATE and right.max() < 0.1
        found = start + (left > 0.2).argmax() / decoding.PLAYING_RATE
        assert found == pytest.approx(onset, abs=0.05)
    assert len(decoding.excerpt(path, 7, 5)) == pytest.approx(decoding.PLAYING_RATE, rel=0.1)
    assert len(decoding.excerpt(path, 60, 5)) == 0


def test_an_empty_file_is_refused_without_noise(tmp_path, capfd):
    (tmp_path / "empty.mp3").touch()
    with pytest.raises(gemdb.InputError, match="the file is empty"):
        decode(tmp_path / "empty.mp3")
    assert not capfd.readouterr().err


def test_decoding_leaves_no_threads_behind():
    data = encode([voice(rate=8000)], 8000)
    gc.disable()
    try:
        before = psutil.Process().num_threads()
        for _ in range(20):
            resample(decode(data), 8000)
        assert psutil.Process().num_threads() < before + 10
    finally:
        gc.enable()
