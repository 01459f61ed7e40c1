/* Who asks for a bucket, and where: from the variables and files that the AWS tools read. */
#ifndef STORAGE_REMOTE_PROFILE_H
#define STORAGE_REMOTE_PROFILE_H

#include <stdbool.h>

#include "base/error.h"

typedef enum {
    AWS_KEY, /* these three are never shown; without them, requests are not signed */
    AWS_SECRET,
    AWS_TOKEN,
    AWS_REGION,   /* never NULL */
    AWS_ENDPOINT, /* NULL: Amazon's */
    AWS_CERTIFICATES,
    AWS_ADDRESSING,
    AWS_HELPER, /* some way of getting keys that only the AWS tools have */
    AWS_FIELDS,
} AwsField;

/* Each is NULL if it is not given, and otherwise safe in a header. */
typedef struct {
    char *values[AWS_FIELDS];
} AwsProfile;

/* Free it whatever this returns. */
Status profile_read(AwsProfile *profile);
void profile_free(AwsProfile *profile);

/* Fills what is still missing from the named profile in the text of a file, and says whether that is there.
 */
bool profile_take_text(AwsProfile *profile, char *text, const char *name);

/* Whether it could be part of a host's name. */
bool profile_is_region(const char *text);

#endif
