/* Settings as flat JSON, for those who compare runs. */
#ifndef BASE_SETTING_JSON_H
#define BASE_SETTING_JSON_H

#include <jansson.h>

#include "base/text.h"

/* {"optimizer.lr": 0.02, ...} from what settings_format wrote, in its order. It leaves out run.dir, which
 * names a run and says nothing about it. */
json_t *settings_to_json(const char *toml);

/* One of those values for people to read: as TOML, but a string on its own has no quotes. The caller frees
 * it. */
char *setting_json_text(const json_t *value);

#endif
