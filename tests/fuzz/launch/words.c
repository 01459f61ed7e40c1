/* The command line, whose words the input parts by NUL, and Slurm's host lists. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "launch/cluster.h"
#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    static const char line[] = "run.toml\0--set\0a=b\0--stop-at=12\0--fresh\0--\0-h";
    fuzz_seed(line, sizeof line - 1);
    fuzz_seed_text("gpu[07-09,12]x[1-2],login");
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    char *line = fuzz_string(data, bytes);
    char **words = memory_new(bytes + 1, sizeof *words);
    int count = 0;
    for (char *word = line; word <= line + bytes; word += strlen(word) + 1)
        words[count++] = word;

    Arguments arguments;
    int64_t step = 1;
    if (arguments_parse(words, count, ~WITH(JSON), &arguments) == STATUS_OK)
        arguments_integer(&arguments, OPTION_STOP_AT, 1, &step);
    REQUIRE(step >= 1 && arguments.operand_count + arguments.override_count <= count);
    arguments_free(&arguments);

    char host[CLUSTER_HOST_BYTES];
    cluster_first_host(line, host);
    REQUIRE(!strpbrk(host, "[],"));

    char *shown = text_printable(line);
    REQUIRE(text_is_utf8(shown, strlen(shown)) && !strpbrk(shown, "\033\r\n\a"));
    free(shown);
    free(words);
    free(line);
}
