"""Sound: decoding it, tracking its pitch, and turning that pitch into notes or a hum."""
