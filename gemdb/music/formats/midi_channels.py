"""The settings of a synthesiser's channels that decide what a key sounds: tuning, and drums.

They come from controllers and from the system exclusive messages of General MIDI 1 and 2, the MIDI
Tuning Standard, Roland's GS and Yamaha's XG.
"""

import numpy as np

from gemdb.dtw.jit import helper
from gemdb.music.formats.midi_events import (
    BANK,
    DATA,
    DATA_DOWN,
    DATA_LOW,
    DATA_UP,
    PARAMETER_HIGH,
    PARAMETER_LOW,
    PROGRAM,
    RESET,
    word_at,
)

# Pitches are in semitones. A port's 16 channels stand together, and each has the port's settings.
SETTINGS = np.dtype(
    [
        ("fine", "f4"),
        ("coarse", "f4"),
        ("shift", "f4"),  # The key shift of GS and XG.
        ("master_fine", "f4"),
        ("master_coarse", "f4"),
        ("scale", "f4", (12,)),  # The tuning of C, C sharp and so on, in every octave.
        ("bend_range", "f4"),
        ("parameter", "i4"),  # The registered parameter that data entry sets.
        ("entry", "i4"),  # The high byte that data entry last gave it.
        ("bank", "i4"),  # The bank that the next program change takes, or -1.
        ("table", "i4"),  # Which of the tables that tune each key on its own is in use.
        ("drums", "i4"),
        ("listens_to", "i4"),  # The channel played by the GS or XG part that has this number.
        ("is_xg", "i4"),
    ]
)
TUNING_TABLES = 8  # MIDI allows 128, and files use the first.

_PITCHED, _DRUM_PART, _DRUM_BANK = 0, 1, 2  # The values of `drums`.
DRUM_CHANNEL = 9
_GM2_DRUM_BANK, _GM2_PITCHED_BANK, _XG_DRUM_BANKS = 120, 121, 126
_BEND_RANGE, _FINE_TUNING, _COARSE_TUNING, _TUNING_TABLE = 0, 1, 2, 3  # Registered parameters.
_NO_PARAMETER = 127
_UNREGISTERED = 1 << 14  # Set in `parameter` while data entry goes to a maker's own parameter.
_CENTRE, _WIDE_CENTRE = 64, 8192  # What stands for 0 in one data byte, and in two.
_ROLAND, _YAMAHA, _UNIVERSAL = 0x41, 0x43, 0x7E


@helper
def reset(port: np.ndarray) -> None:
    """Give the 16 channels of a port the settings that they have when switched on."""
    for number in range(16):
        channel = port[number]
        channel.fine = channel.coarse = channel.shift = 0
        channel.master_fine = channel.master_coarse = 0
        for step in range(12):
            channel.scale[step] = 0
        channel.bend_range, channel.parameter, channel.bank = 2, _NO_PARAMETER, -1
        channel.table, channel.listens_to = 0, number
        channel.drums = _DRUM_PART if number == DRUM_CHANNEL else _PITCHED


@helper
def pitch_of(key: int, channel: np.ndarray, tables: np.ndarray) -> float:
    """The pitch that `key` sounds on a channel, before any bend."""
    tuning = channel["fine"] + channel["coarse"] + channel["shift"]
    tuning += channel["master_fine"] + channel["master_coarse"]
    return key + tuning + channel["scale"][key % 12] + tables[channel["table"], key]


@helper
def apply_control(channel: np.ndarray, kind: int, value: int) -> None:
    """Follow a controller or a program change."""
    parameter = channel["parameter"] & ~_UNREGISTERED
    if kind == BANK:
        channel["bank"] = value
    elif kind == PROGRAM:
        _take_bank(channel)
    elif kind == RESET:
        channel["parameter"] = _NO_PARAMETER
    elif kind == PARAMETER_HIGH:
        channel["parameter"] = value << 7 | parameter & 0x7F
    elif kind == PARAMETER_LOW:
        channel["parameter"] = parameter & ~0x7F | value
    elif kind == DATA:
        _enter(channel, value, 0)
    elif kind == DATA_LOW:
        _enter(channel, channel["entry"], value)
    elif kind in (DATA_UP, DATA_DOWN):
        if channel["parameter"] == _COARSE_TUNING:  # The others step by a cent or less.
            channel["coarse"] += 1 if kind == DATA_UP else -1
    else:
        channel["parameter"] |= _UNREGISTERED


@helper
def _take_bank(channel: np.ndarray) -> None:
    """At a program change, switch to or from drums if the selected bank says so."""
    bank = channel["bank"]
    if bank == _GM2_DRUM_BANK or (bank >= _XG_DRUM_BANKS and channel["is_xg"]):
        channel["drums"] = channel["drums"] or _DRUM_BANK
    elif bank == _GM2_PITCHED_BANK or (bank >= 0 and channel["drums"] == _DRUM_BANK):
        channel["drums"] = _PITCHED
    channel["bank"] = -1


@helper
def _enter(channel: np.ndarray, high: int, low: int) -> None:
    """Give the selected parameter the value in the two bytes of a data entry."""
    channel["entry"] = high
    if channel["parameter"] == _BEND_RANGE:
        channel["bend_range"] = high + low / 100
    elif channel["parameter"] == _FINE_TUNING:
        channel["fine"] = _fraction(high, low)
    elif channel["parameter"] == _COARSE_TUNING:
        channel["coarse"] = high - _CENTRE
    elif channel["parameter"] == _TUNING_TABLE:
        channel["table"] = high % TUNING_TABLES


@helper
def _fraction(high: int, low: int) -> float:
    """Two data bytes as a number from -1 to 1."""
    return (high * 128.0 + low) / _WIDE_CENTRE - 1


@helper
def apply_sysex(port: np.ndarray, tables: np.ndarray, message: np.ndarray) -> None:
    """Follow a system exclusive message: the bytes after its F0, with the closing F7."""
    if len(message) < 5:
        return
    maker, topic = message[0], word_at(message, 2, 2)
    is_gs = maker == _ROLAND and topic == 0x4212  # The model is GS, and the command sets data.
    is_xg = maker == _YAMAHA and message[1] >> 4 == 1 and message[2] == 0x4C
    if maker >= _UNIVERSAL:
        _universal(port, tables, message)
    elif is_gs:  # An address, values for it and the addresses after it, and a checksum.
        for at in range(7, min(len(message) - 2, 128)):
            _gs(port, word_at(message, 4, 3) + at - 7, np.int64(message[at]))
    elif is_xg:
        for channel in port:
            channel.is_xg = 1
        for at in range(6, min(len(message) - 1, 128)):
            _xg(port, word_at(message, 3, 3) + at - 6, np.int64(message[at]))


@helper
def _universal(port: np.ndarray, tables: np.ndarray, message: np.ndarray) -> None:
    topic, size = word_at(message, 2, 2), len(message) - 1
    if message[0] == _UNIVERSAL and topic in (0x0901, 0x0903):  # General MIDI 1 or 2 on.
        reset(port)
    elif topic == 0x0403 and size == 6:
        for channel in port:
            channel.master_fine = _fraction(message[5], message[4])
    elif topic == 0x0404 and size == 6:
        for channel in port:
            channel.master_coarse = np.int64(message[5]) - _CENTRE
    elif (topic == 0x0808 and size == 19) or (topic == 0x0809 and size == 31):  # A scale's tuning.
        chosen = np.int64(message[4]) << 14 | np.int64(message[5]) << 7 | np.int64(message[6])
        for number in range(16):
            for step in range(12 if chosen >> number & 1 else 0):
                port[number].scale[step] = (
                    (np.int64(message[7 + step]) - _CENTRE) / 100
                    if topic == 0x0808
                    else _fraction(message[7 + 2 * step], message[8 + 2 * step])
                )
    elif topic in (0x0802, 0x0807):  # Single keys, without a bank number or with one.
        table = 4 if topic == 0x0802 else 5
        for at in range(table + 2, size - 3, 4):
            _tune_key(tables[message[table] % TUNING_TABLES], message[at] & 0x7F, message, at + 1)
    elif topic in (0x0801, 0x0804):  # A whole table, after its name of 16 bytes.
        table = 4 if topic == 0x0801 else 5
        for key in range(min((size - table - 17) // 3, 128)):
            _tune_key(tables[message[table] % TUNING_TABLES], key, message, table + 17 + 3 * key)


@helper
def _tune_key(table: np.ndarray, key: int, message: np.ndarray, at: int) -> None:
    if word_at(message, at, 3) != 0x7F7F7F:  # That value leaves the key as it is.
        table[key] = message[at] + (_fraction(message[at + 1], message[at + 2]) + 1) / 2 - key


@helper
def _gs(port: np.ndarray, address: int, value: int) -> None:
    """Set the parameter at `address` in Roland's map."""
    number = address >> 8 & 15  # GS counts its parts from the drums.
    part = DRUM_CHANNEL if number == 0 else number - 1 if number < 10 else number
    channel, setting = port[port[part].listens_to], address & ~0xF00
    if address in (0x40007F, 0x00007F):
        reset(port)
    elif address == 0x400005:
        for each in port:
            each.master_coarse = value - _CENTRE
    elif setting == 0x401002:
        _listen(port, part, value)
    elif setting == 0x401015:
        channel.drums = _DRUM_PART if value else _PITCHED
    elif setting == 0x401016:
        channel.shift = value - _CENTRE
    elif 0x401040 <= setting < 0x401040 + 12:
        channel.scale[setting - 0x401040] = (value - _CENTRE) / 100
    elif setting == 0x402010:
        channel.bend_range = value - _CENTRE


@helper
def _xg(port: np.ndarray, address: int, value: int) -> None:
    """Set the parameter at `address` in Yamaha's map."""
    part = address >> 8 & 15
    channel, setting = port[port[part].listens_to], address & ~0xF00
    if address in (0x00007E, 0x00007F):
        reset(port)
    elif address == 0x000006:
        for each in port:
            each.master_coarse = value - _CENTRE
    elif setting == 0x080001:
        channel.bank = value
    elif setting == 0x080003:
        _take_bank(channel)
    elif setting == 0x080004:
        _listen(port, part, value)
    elif setting == 0x080007:
        channel.drums = _DRUM_PART if value else _PITCHED
    elif setting == 0x080008:
        channel.shift = value - _CENTRE
    elif setting == 0x080023:
        channel.bend_range = value - _CENTRE
    elif 0x080041 <= setting < 0x080041 + 12:
        channel.scale[setting - 0x080041] = (value - _CENTRE) / 100


@helper
def _listen(port: np.ndarray, part: int, number: int) -> None:
    """Let a part of GS or XG play another channel, which has drums if the part has."""
    if number < 16:
        port[number].drums = port[number].drums or port[port[part].listens_to].drums
        port[part].listens_to = number
