/* Reads the attributes of a step, within limits. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/network_file.h"
#include "trainer/imported/assembly.h"

void assembly_fail(const Assembly *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *fault = text_printable_format(format, arguments);
    va_end(arguments);
    char *subject = text_printable(self->subject);
    network_fail(self->network, STATUS_BAD_INPUT, "%.200s is malformed: %.200s; " NETWORK_REMEDY, subject,
                 fault);
    free(subject);
    free(fault);
}

/* {"of": [[step, axis], ...], "times": a, "over": b, "plus": c} is a times those sizes, over b, plus c. */
static bool evaluate(const Assembly *self, const json_t *formula, int64_t *value)
{
    json_t *factors = NULL;
    json_int_t product = 1;
    json_int_t over = 1;
    json_int_t plus = 0;
    if (json_unpack((json_t *)formula, "{so s?I s?I s?I}", "of", &factors, "times", &product, "over", &over,
                    "plus", &plus) != 0 ||
        product < 1 || over < 1)
        return false;
    for (size_t i = 0; i < json_array_size(factors); i++) {
        json_int_t step = 0;
        json_int_t axis = 0;
        if (json_unpack(json_array_get(factors, i), "[II]", &step, &axis) != 0 || (size_t)step >= self->done)
            return false;
        const Shape *shape = &self->results[step].value->shape;
        if (axis < 0 || axis >= shape->rank || __builtin_mul_overflow(product, shape->dims[axis], &product))
            return false;
    }
    return !__builtin_add_overflow(product / over, plus, value);
}

static int64_t integer_of(const Assembly *self, const json_t *json, const char *key, int64_t least,
                          int64_t most)
{
    bool is_classes = json_is_string(json) && strcmp(json_string_value(json), "classes") == 0;
    int64_t value = is_classes ? self->order->outputs : json_integer_value(json);
    if ((is_classes || json_is_integer(json) || evaluate(self, json, &value)) && value >= least &&
        value <= most)
        return value;
    assembly_fail(self, "\"%s\" needs whole numbers from %lld to %lld", key, (long long)least,
                  (long long)most);
    return least;
}

int64_t read_integer(const Assembly *self, const char *key, int64_t least, int64_t most)
{
    return integer_of(self, json_object_get(self->step, key), key, least, most);
}

Shape read_integers(const Assembly *self, const char *key, int64_t least, int64_t most)
{
    const json_t *list = json_object_get(self->step, key);
    if (!json_is_array(list) || json_array_size(list) > SHAPE_MAX_RANK) {
        assembly_fail(self, "\"%s\" must be a list of at most %d numbers", key, SHAPE_MAX_RANK);
        return SCALAR;
    }
    Shape numbers = {.rank = (int)json_array_size(list)};
    for (int i = 0; i < numbers.rank; i++)
        numbers.dims[i] = integer_of(self, json_array_get(list, (size_t)i), key, least, most);
    return numbers;
}

double read_real(const Assembly *self, const char *key)
{
    const json_t *json = json_object_get(self->step, key);
    if (json_is_real(json) && fabs(json_real_value(json)) <= FLT_MAX)
        return json_real_value(json);
    return (double)integer_of(self, json, key, -MOST_SIZE, MOST_SIZE);
}

bool read_flag(const Assembly *self, const char *key)
{
    const json_t *json = json_object_get(self->step, key);
    if (!json_is_boolean(json))
        assembly_fail(self, "\"%s\" must be true or false", key);
    return json_is_true(json);
}

const char *read_word(const Assembly *self, const char *key)
{
    const char *word = json_string_value(json_object_get(self->step, key));
    if (!word)
        assembly_fail(self, "\"%s\" must be a string", key);
    return word ? word : "";
}

int read_choice(const Assembly *self, const char *key, const char *const *choices)
{
    const char *word = read_word(self, key);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], word) == 0)
            return i;
    assembly_fail(self, "there is no %s \"%s\"", key, word);
    return 0;
}

Shape read_shape(const Assembly *self, const char *key)
{
    Shape shape = read_integers(self, key, 1, MOST_SIZE);
    if (shape_is_sane(shape))
        return shape;
    assembly_fail(self, "%s is too large", shape_text(shape).text);
    return SCALAR;
}

int read_axis(const Assembly *self, Value x)
{
    return (int)read_integer(self, "axis", 0, x->shape.rank - 1);
}
