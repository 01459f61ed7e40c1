/* PBM, PGM and PPM, as text (P1 to P3) or binary (P4 to P6). */
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "loader/image/formats.h"

enum { BITMAP, GREY, COLOUR, KINDS, MAX_DIGITS = 10 };

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    int kind;
    bool binary;
    int64_t white; /* the largest value */
    Tone *tone;    /* NULL unless the values go through it */
} Pnm;

static Status read_number(Pnm *pnm, int most_digits, int64_t *number)
{
    for (bool comment = false; pnm->at < pnm->end; pnm->at++) {
        comment = *pnm->at == '#' || (comment && *pnm->at != '\n' && *pnm->at != '\r');
        if (!comment && !isspace(*pnm->at))
            break;
    }
    if (pnm->at == pnm->end)
        return decoding_truncated();
    if (!isdigit(*pnm->at))
        return FAIL(STATUS_DAMAGED, "invalid PNM (a number is missing)");
    for (*number = 0; most_digits > 0 && pnm->at < pnm->end && isdigit(*pnm->at); most_digits--)
        *number = *number * 10 + (*pnm->at++ - '0');
    return STATUS_OK;
}

static size_t binary_row_bytes(const Pnm *pnm, size_t width)
{
    if (pnm->kind == BITMAP)
        return (width + 7) / 8;
    return width * (pnm->kind == COLOUR ? IMAGE_CHANNELS : 1) * (pnm->white > UINT8_MAX ? 2 : 1);
}

/* Value `i` of the row. Text is consumed; binary rows are stepped over by the caller. */
static Status read_value(Pnm *pnm, size_t i, uint8_t *out)
{
    int64_t value = 0;
    if (!pnm->binary)
        TRY(read_number(pnm, pnm->kind == BITMAP ? 1 : MAX_DIGITS, &value));
    else if (pnm->kind == BITMAP)
        value = pnm->at[i / 8] >> (7 - i % 8) & 1;
    else
        value = pnm->white > UINT8_MAX ? pnm->at[2 * i] << 8 | pnm->at[2 * i + 1] : pnm->at[i];
    value = pnm->kind == BITMAP ? !value : MIN(value, pnm->white);
    if (pnm->tone)
        *out = tone_level(pnm->tone, (double)value);
    else
        *out = (uint8_t)(pnm->white == UINT8_MAX ? value : (value * UINT8_MAX + pnm->white / 2) / pnm->white);
    return STATUS_OK;
}

static Status read_row(Pnm *pnm, uint8_t *row, size_t width)
{
    for (size_t i = 0; pnm->kind == COLOUR && i < width * IMAGE_CHANNELS; i++)
        TRY(read_value(pnm, i, row + i));
    for (size_t x = 0; pnm->kind != COLOUR && x < width; x++) {
        uint8_t grey = 0;
        TRY(read_value(pnm, x, &grey));
        memset(row + x * IMAGE_CHANNELS, grey, IMAGE_CHANNELS);
    }
    if (pnm->binary)
        pnm->at += binary_row_bytes(pnm, width);
    return STATUS_OK;
}

Status decode_pnm(Decoding *decoding)
{
    int variant = decoding->data[1] - '1';
    Pnm pnm = {decoding->data + 2, decoding->data + decoding->bytes, variant % KINDS, variant >= KINDS,
               .white = 1};
    int64_t width = 0;
    int64_t height = 0;
    TRY(read_number(&pnm, MAX_DIGITS, &width));
    TRY(read_number(&pnm, MAX_DIGITS, &height));
    if (pnm.kind != BITMAP)
        TRY(read_number(&pnm, MAX_DIGITS, &pnm.white));
    if (pnm.white < 1 || pnm.white > UINT16_MAX)
        return FAIL(STATUS_DAMAGED, "invalid PNM (its largest value is not from 1 to %d)", UINT16_MAX);
    TRY(decoding_set_extent(decoding, width, height));

    /* One white space ends a binary header, and text is never the shorter form. */
    if ((size_t)(pnm.end - pnm.at) < pnm.binary + binary_row_bytes(&pnm, (size_t)width) * (size_t)height)
        return decoding_truncated();
    pnm.at += pnm.binary;
    TRY(decoding_allocate(decoding, width, height));
    if (pnm.white > UINT8_MAX && tone_wants_depth(&decoding->tone)) {
        pnm.tone = &decoding->tone;
        tone_begin_deep(pnm.tone, (double)pnm.white);
    }
    for (int y = 0; y < height; y++)
        TRY(read_row(&pnm, image_at(decoding->image, 0, y), (size_t)width));
    return STATUS_OK;
}
