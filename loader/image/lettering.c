/* The font, and drawing with it. */
#include "loader/image/lettering.h"

#include <ctype.h>
#include <string.h>

enum { GLYPH_COLUMNS = 3, GLYPH_ROWS = 5, DOT = 2, ASCII = 128, BOX = 077777 };

/* An octal digit for each row from the top, with a bit for each dot from the left. */
static const uint16_t glyphs[ASCII] = {
    ['0'] = 075557, ['1'] = 026227, ['2'] = 071747,  ['3'] = 071317, ['4'] = 055711, ['5'] = 074717,
    ['6'] = 074757, ['7'] = 071122, ['8'] = 075757,  ['9'] = 075717, ['A'] = 025755, ['B'] = 065656,
    ['C'] = 034443, ['D'] = 065556, ['E'] = 074647,  ['F'] = 074644, ['G'] = 034553, ['H'] = 055755,
    ['I'] = 072227, ['J'] = 011152, ['K'] = 055655,  ['L'] = 044447, ['M'] = 057755, ['N'] = 065555,
    ['O'] = 025552, ['P'] = 065644, ['Q'] = 025573,  ['R'] = 065655, ['S'] = 034216, ['T'] = 072222,
    ['U'] = 055557, ['V'] = 055552, ['W'] = 055775,  ['X'] = 055255, ['Y'] = 055222, ['Z'] = 071247,
    ['-'] = 000700, ['_'] = 000007, ['+'] = 002720,  ['.'] = 000002, [','] = 000024, ['/'] = 011244,
    ['('] = 012221, [')'] = 042224, ['\''] = 022000, [':'] = 002020,
};

static void draw_glyph(Image image, int left, unsigned glyph)
{
    for (int y = 0; y < GLYPH_ROWS * DOT; y++) {
        for (int x = 0; x < GLYPH_COLUMNS * DOT; x++) {
            int dot = y / DOT * GLYPH_COLUMNS + x / DOT;
            if (glyph >> (GLYPH_ROWS * GLYPH_COLUMNS - 1 - dot) & 1)
                memset(image_at(image, left + x, y), UINT8_MAX, IMAGE_CHANNELS);
        }
    }
}

void lettering_write(Image image, const char *text)
{
    for (int left = 0; *text && left + LETTER_WIDTH <= image.width; text++) {
        unsigned char character = (unsigned char)*text;
        if ((character & 0xc0) == 0x80) /* the rest of a UTF-8 character */
            continue;
        unsigned glyph = character < ASCII ? glyphs[toupper(character)] : 0;
        draw_glyph(image, left, glyph || character == ' ' ? glyph : BOX);
        left += LETTER_WIDTH;
    }
}
