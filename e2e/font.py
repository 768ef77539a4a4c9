"""A TrueType font in which every character is a block, as wide as a letter of a wide typeface."""

from struct import pack

EM, ADVANCE, ASCENT, DESCENT = 1000, 600, 900, -250
LEFT, RIGHT, TOP = 50, 550, 700
FIRST, LAST = 0x21, 0xD7FF  # the characters after the space


def block_font() -> bytes:
    bounds = pack(">4h", LEFT, 0, RIGHT, TOP)
    block = pack(">h8s2H4B8h", 1, bounds, 3, 0, 1, 1, 1, 1, LEFT, 0, RIGHT - LEFT, 0, 0, TOP, 0, -TOP)
    name = "Blocks".encode("utf-16-be")
    # Glyph 0 stands for a missing character, glyph 1 is the space and glyph 2 all the rest.
    tables = {
        b"cmap": pack(">4HI2H9I", 0, 1, 3, 10, 12, 13, 0, 40, 0, 2, 0x20, 0x20, 1, FIRST, LAST, 2),
        b"glyf": block * 2,
        b"head": pack(">4I2H16x8s5h", 1 << 16, 0, 0, 0x5F0F3CF5, 0, EM, bounds, 0, 8, 2, 0, 0),
        b"hhea": pack(">I9h10xhH", 1 << 16, ASCENT, DESCENT, 0, ADVANCE, 0, 0, RIGHT, 1, 0, 0, 3),
        b"hmtx": pack(">6h", ADVANCE, LEFT, ADVANCE // 2, 0, ADVANCE, LEFT),
        b"loca": pack(">4H", 0, len(block) // 2, len(block) // 2, len(block)),
        b"maxp": pack(">I3H22x", 1 << 16, 3, 4, 1),
        b"name": pack(">9H", 0, 1, 18, 3, 1, 0x409, 1, len(name), 0) + name,
    }
    directory, contents = pack(">I4H", 1 << 16, len(tables), 128, 3, 0), b""
    for tag, table in tables.items():
        directory += pack(">4s3I", tag, 0, 12 + 16 * len(tables) + len(contents), len(table))
        contents += table + bytes(-len(table) % 4)
    return directory + contents
