/* The shim between toml++ and C. */
#include "base/toml.h"

#define TOML_HEADER_ONLY 0
#define TOML_SHARED_LIB 1
#include <toml++/toml.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" {
#include "base/memory.h"
}

namespace
{

/* toml++ bounds the nesting of arrays and inline tables, but follows dotted keys until the stack ends. */
constexpr std::ptrdiff_t MOST_DOTS = 4096;

char *copy_text(std::string text)
{
    std::replace(text.begin(), text.end(), '\0', '\x1a');
    return string_copy(text.c_str());
}

TomlValue *new_items(size_t count)
{
    return static_cast<TomlValue *>(memory_new(count, sizeof(TomlValue)));
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the document, which is bounded */
void convert(const toml::node &node, TomlValue *value)
{
    value->line = static_cast<int>(node.source().begin.line);
    if (const auto *table = node.as_table()) {
        value->type = TOML_TABLE;
        value->items = new_items(table->size());
        for (const auto &[key, child] : *table) {
            value->items[value->count].key = copy_text(std::string(key.str()));
            convert(child, &value->items[value->count++]);
        }
        std::stable_sort(value->items, value->items + value->count,
                         [](const TomlValue &a, const TomlValue &b) { return a.line < b.line; });
    } else if (const auto *array = node.as_array()) {
        value->type = TOML_ARRAY;
        value->items = new_items(array->size());
        for (const auto &child : *array)
            convert(child, &value->items[value->count++]);
    } else if (const auto *text = node.as_string()) {
        value->type = TOML_STRING;
        value->text = copy_text(text->get());
    } else if (const auto *integer = node.as_integer()) {
        value->type = TOML_INTEGER;
        value->integer = integer->get();
    } else if (const auto *number = node.as_floating_point()) {
        value->type = TOML_FLOAT;
        value->number = number->get();
    } else if (const auto *boolean = node.as_boolean()) {
        value->type = TOML_BOOLEAN;
        value->integer = boolean->get() ? 1 : 0;
    } else {
        value->type = TOML_DATE;
    }
}

bool fail(TomlError *error, unsigned line, const char *reason)
{
    error->line = static_cast<int>(line);
    std::snprintf(error->reason, sizeof error->reason, "%s", reason);
    return false;
}

} // namespace

bool toml_parse(const char *text, size_t bytes, TomlValue *root, TomlError *error)
{
    *root = TomlValue{};
    if (std::count(text, text + bytes, '.') > MOST_DOTS)
        return fail(error, 0, "it has thousands of dots, and may nest too deeply");
    try {
        convert(toml::parse(std::string_view(text, bytes)), root);
        return true;
    } catch (const toml::parse_error &failure) {
        return fail(error, failure.source().begin.line, failure.what());
    } catch (const std::exception &failure) {
        toml_free(root);
        return fail(error, 0, failure.what());
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
void toml_free(TomlValue *value)
{
    for (size_t i = 0; i < value->count; i++)
        toml_free(&value->items[i]);
    std::free(value->items);
    std::free(value->key);
    std::free(value->text);
    *value = TomlValue{};
}
