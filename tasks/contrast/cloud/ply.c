/* The vertices of a PLY file, as text or as binary in either byte order. Other elements are passed over. */
#include "tasks/contrast/cloud/formats.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/npy.h"

enum { WORD_BYTES = 400, MOST_ELEMENTS = 32, MOST_PROPERTIES = 256, NO_FIELD = -1 };

typedef struct {
    NpyType type;
    NpyType length; /* of a list; otherwise of no bytes */
    int field;
} Property;

typedef struct {
    int64_t count;
    int first_property;
    int end_property;
} PlyElement;

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    char word[WORD_BYTES];

    bool binary;
    bool big_endian;
    PlyElement elements[MOST_ELEMENTS];
    int element_count;
    const PlyElement *vertices;
    Property properties[MOST_PROPERTIES];
    int property_count;
    unsigned fields; /* a bit for each that the vertices have */
    double full_colour;
} Ply;

static Status cut_short(void)
{
    return FAIL(STATUS_DAMAGED, "the file is cut short");
}

/* Empty at the end of the file. The longest double that printf writes fits. */
static const char *next_word(Ply *ply)
{
    while (ply->at < ply->end && isspace(*ply->at))
        ply->at++;
    size_t length = 0;
    for (; ply->at < ply->end && !isspace(*ply->at); ply->at++)
        if (length + 1 < sizeof ply->word)
            ply->word[length++] = (char)*ply->at;
    ply->word[length] = '\0';
    return ply->word;
}

static bool word_is(const Ply *ply, const char *word)
{
    return strcasecmp(ply->word, word) == 0;
}

/* A carriage return ends a line only in text; binary data may begin right after a line feed. */
static void skip_line(Ply *ply)
{
    while (ply->at < ply->end && *ply->at != '\n' && (ply->binary || *ply->at != '\r'))
        ply->at++;
    ply->at += ply->at < ply->end;
}

/* ---- The header ---- */

static Status word_as_type(const Ply *ply, NpyType *type)
{
    static const struct {
        const char *names[2];
        char kind;
        size_t bytes;
    } types[] = {
        {{"char", "int8"}, 'i', 1},     {{"uchar", "uint8"}, 'u', 1},   {{"short", "int16"}, 'i', 2},
        {{"ushort", "uint16"}, 'u', 2}, {{"int", "int32"}, 'i', 4},     {{"uint", "uint32"}, 'u', 4},
        {{"long", "int64"}, 'i', 8},    {{"ulong", "uint64"}, 'u', 8},  {{"half", "float16"}, 'f', 2},
        {{"float", "float32"}, 'f', 4}, {{"double", "float64"}, 'f', 8}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (word_is(ply, types[i].names[0]) || word_is(ply, types[i].names[1])) {
            *type = (NpyType){types[i].kind, types[i].bytes, ply->big_endian};
            return STATUS_OK;
        }
    }
    return FAIL(STATUS_DAMAGED, "the PLY header has a property of an unknown type");
}

static int word_as_field(const Ply *ply)
{
    static const char *const names[][CLOUD_FIELDS] = {
        {"x", "y", "z", "red", "green", "blue"},
        {"x", "y", "z", "r", "g", "b"},
        {"x", "y", "z", "diffuse_red", "diffuse_green", "diffuse_blue"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (int field = 0; field < CLOUD_FIELDS; field++)
            if (word_is(ply, names[i][field]))
                return field;
    return NO_FIELD;
}

static Status read_property(Ply *ply)
{
    if (ply->element_count == 0 || ply->property_count == MOST_PROPERTIES)
        return FAIL(STATUS_DAMAGED, "the PLY header has a property of no element, or over %d",
                    MOST_PROPERTIES);
    PlyElement *element = &ply->elements[ply->element_count - 1];
    Property *property = &ply->properties[ply->property_count++];
    element->end_property = ply->property_count;
    next_word(ply);
    if (word_is(ply, "list")) {
        next_word(ply);
        TRY(word_as_type(ply, &property->length));
        next_word(ply);
    }
    TRY(word_as_type(ply, &property->type));
    next_word(ply);
    property->field = element == ply->vertices && !property->length.bytes ? word_as_field(ply) : NO_FIELD;
    if (property->field != NO_FIELD)
        ply->fields |= 1U << property->field;
    if (property->field >= CLOUD_AXES && property->type.bytes == 1)
        ply->full_colour = UINT8_MAX;
    return STATUS_OK;
}

static Status read_element(Ply *ply)
{
    if (ply->element_count == MOST_ELEMENTS)
        return FAIL(STATUS_DAMAGED, "the PLY header has over %d elements", MOST_ELEMENTS);
    PlyElement *element = &ply->elements[ply->element_count++];
    next_word(ply);
    if (word_is(ply, "vertex") && !ply->vertices)
        ply->vertices = element;
    char *end = NULL;
    *element = (PlyElement){strtoll(next_word(ply), &end, 10), ply->property_count, ply->property_count};
    if (*end || end == ply->word || element->count < 0)
        return FAIL(STATUS_DAMAGED, "the PLY header has an element with no count");
    return STATUS_OK;
}

static Status read_format(Ply *ply)
{
    next_word(ply);
    ply->big_endian = word_is(ply, "binary_big_endian");
    ply->binary = ply->big_endian || word_is(ply, "binary_little_endian");
    return ply->binary || word_is(ply, "ascii")
               ? STATUS_OK
               : FAIL(STATUS_DAMAGED, "the PLY header names an unknown format");
}

static Status read_header(Ply *ply)
{
    next_word(ply);
    if (!word_is(ply, "ply") && !word_is(ply, "\xef\xbb\xbfply"))
        return FAIL(STATUS_DAMAGED, "it is not a PLY file, or is text in UTF-16");
    for (bool ended = false; !ended; skip_line(ply)) {
        if (ply->at == ply->end)
            return cut_short();
        next_word(ply);
        ended = word_is(ply, "end_header");
        if (word_is(ply, "format"))
            TRY(read_format(ply));
        else if (word_is(ply, "element"))
            TRY(read_element(ply));
        else if (word_is(ply, "property"))
            TRY(read_property(ply));
    }
    const unsigned axes = (1U << CLOUD_AXES) - 1;
    return (ply->fields & axes) == axes ? STATUS_OK
                                        : FAIL(STATUS_DAMAGED, "it has no vertices with x, y and z");
}

/* ---- The data ---- */

static Status read_number(Ply *ply, NpyType type, double *number)
{
    if (ply->binary) {
        if ((size_t)(ply->end - ply->at) < type.bytes)
            return cut_short();
        *number = npy_number(type, ply->at);
        ply->at += type.bytes;
        return STATUS_OK;
    }
    /* Some programs write the decimal comma of their locale. */
    char *comma = strchr(next_word(ply), ',');
    if (comma)
        *comma = '.';
    char *end = NULL;
    *number = strtod(ply->word, &end);
    if (!ply->word[0])
        return cut_short();
    return *end ? FAIL(STATUS_DAMAGED, "the PLY data has something other than a number") : STATUS_OK;
}

static Status read_item(Ply *ply, const PlyElement *element, double fields[CLOUD_FIELDS])
{
    for (int i = element->first_property; i < element->end_property; i++) {
        const Property *property = &ply->properties[i];
        double length = 1;
        double number = 0;
        if (property->length.bytes)
            TRY(read_number(ply, property->length, &length));
        for (int64_t done = 0; (double)done < length; done++)
            TRY(read_number(ply, property->type, &number));
        if (property->field != NO_FIELD)
            fields[property->field] = number;
    }
    return STATUS_OK;
}

Status cloud_read_ply(const CloudFile *file, CloudBuilder *builder)
{
    Ply ply = {.at = file->data, .end = file->data + file->bytes};
    TRY(read_header(&ply));
    double fields[CLOUD_FIELDS] = {0};
    for (const PlyElement *element = ply.elements; element < ply.vertices; element++)
        for (int64_t i = 0; i < element->count && element->end_property > element->first_property; i++)
            TRY(read_item(&ply, element, fields));

    if (ply.vertices->count > (ply.end - ply.at) / CLOUD_AXES)
        return cut_short();
    TRY(cloud_begin(builder, ply.vertices->count, ply.fields == (1U << CLOUD_FIELDS) - 1));
    builder->full_colour = ply.full_colour;
    for (int64_t i = 0; i < ply.vertices->count; i++) {
        TRY(read_item(&ply, ply.vertices, fields));
        cloud_add(builder, fields);
    }
    return STATUS_OK;
}
