/* `launch compare`: a row for each run, with its best score and the settings that differ. */
#include "launch/commands/commands.h"
#include "launch/study/comparison.h"

Status command_compare(const Arguments *arguments)
{
    Comparison comparison = {0};
    Status status = comparison_gather(arguments, &comparison);
    if (status == STATUS_OK)
        comparison_print(&comparison, arguments->options[OPTION_JSON] != NULL);
    comparison_free(&comparison);
    return status;
}
