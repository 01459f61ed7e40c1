/* The keys, defaults and checks of compress. */
#include "base/schema_parts.h"
#include "tasks/compress/codec_limits.h"
#include "tasks/compress/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(compress, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("model.recompute", 1),
     OWN(model.latents, INTEGER), FROM(1, 2048), .fallback = "192", EDIT(TRAINER, FIXED),
     .elsewhere = "M latent_channels",
     .help = "M, the channels of the latents that are coded."},
    {OWN(model.gdn_beta, NUMBER), FROM(1e-6, 100), .fallback = "1", EDIT(TRAINER, FIXED),
     .help = "What each GDN's beta starts at."},

    {AFTER("loss.kind", 4),
     OWN(loss.lambda, NUMBER), ABOVE_ZERO_TO(1000), .fallback = "0.01", EDIT(TRAINER, RESULTS),
     .elsewhere = "lmbda quality",
     .help = "The weight of the squared error against bits per pixel. More gives better and larger files."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "run.epochs", .value = "100"},
    {.key = "data.size", .value = "256"},
    {.key = "data.batch", .value = "4"},
    {.key = "augment.flip", .value = "0"},
    {.key = "model.arch", .value = "hyperprior"},
    {.key = "model.width", .value = "128"},
    {.key = "optimizer.kind", .value = "adamw"},
    {.key = "optimizer.lr", .value = "2e-4"},
    {.key = "optimizer.betas", .value = "0.8, 0.99"},
    {.key = "optimizer.clip_norm", .value = "1"},
};

static const TaskRemark REMARKS[] = {
    {"model.arch", "hyperprior for compress"},
    {"model.width", "hyperprior: N, those of all hidden layers."},
};
/* clang-format on */

static bool hyperprior_misplaced(const Settings *settings)
{
    return schema_misplaces_model(settings, TASK_COMPRESS);
}

static bool size_unfit_for_compress(const Settings *settings)
{
    const int64_t *size = settings->data.size;
    return size[0] % CODEC_BLOCK != 0 || size[1] % CODEC_BLOCK != 0;
}

static const SettingRule RULES[] = {
    {hyperprior_misplaced, "model.arch", "the compress task, and no other, takes model.arch = \"hyperprior\"",
     .turn = 2, .all_tasks = true},
    {size_unfit_for_compress, "data.size", "the compress task needs a data.size that is a multiple of 64",
     .turn = 2},
};

const TaskSchema compress_schema = {
    .name = "compress",
    .families = FAMILY_IMAGES,
    .models = WORDS("hyperprior"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
