/* Serves choose, post and fetch (ipc/control.h). */
#include "launch/supervisor/store.h"

void store_init(Store *self)
{
    self->posts = json_object();
    self->fetches = json_object();
}

void store_free(Store *self)
{
    json_decref(self->posts);
    json_decref(self->fetches);
}

static void answer(Store *self, Sender sender, const char *type, const char *key, json_t *value)
{
    self->answer(self->context, sender, control_message(type, "{sssO}", "key", key, "value", value));
}

static void choose(Store *self, Sender sender, const char *key, json_t *proposal)
{
    if (!json_object_get(self->choices, key)) {
        json_object_set(self->choices, key, proposal);
        folder_save_choices(self->folder);
    }
    answer(self, sender, "chosen", key, json_object_get(self->choices, key));
}

static void post(Store *self, const char *key, json_t *value)
{
    json_object_set(self->posts, key, value);
    size_t index;
    json_t *waiter;
    json_array_foreach (json_object_get(self->fetches, key), index, waiter) {
        Sender sender = {(int)control_integer(waiter, "node"), (int)control_integer(waiter, "row")};
        answer(self, sender, "fetched", key, value);
    }
    json_object_del(self->fetches, key);
}

static void fetch(Store *self, Sender sender, const char *key)
{
    json_t *value = json_object_get(self->posts, key);
    if (value) {
        answer(self, sender, "fetched", key, value);
        return;
    }
    if (!json_object_get(self->fetches, key))
        json_object_set_new(self->fetches, key, json_array());
    json_array_append_new(json_object_get(self->fetches, key),
                          json_pack("{sisi}", "node", sender.node, "row", sender.row));
}

void store_serve(Store *self, Sender sender, const json_t *message)
{
    const char *key = control_text(message, "key");
    json_t *value = json_object_get(message, "value");
    if (control_is(message, "choose") && json_is_string(value))
        choose(self, sender, key, value);
    else if (control_is(message, "post") && value)
        post(self, key, value);
    else if (control_is(message, "fetch"))
        fetch(self, sender, key);
}

void store_clear_posts(Store *self)
{
    json_object_clear(self->posts);
    json_object_clear(self->fetches);
}
