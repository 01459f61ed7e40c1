/* What is said of several tasks at once. */
#include "launch/task.h"

char *launch_task_codecs(void)
{
    Text names = {0};
    for (TaskKind task = 0; task < TASK_COUNT; task++)
        if (launch_task(task)->is_codec)
            text_add(&names, "%s%s", names.length ? " or " : "", settings_task_name(task));
    return text_take(&names);
}
