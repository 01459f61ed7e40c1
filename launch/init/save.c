/* Writing the pictures of generated data. */
#include "launch/init/init.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"

Status init_save_png(PngPicture picture, char *path)
{
    char *folder = path_folder(path);
    Text encoded = {0};
    Status status = folder_make(folder);
    if (status == STATUS_OK)
        status = png_encode(picture, &encoded);
    if (status == STATUS_OK)
        status = file_create(path, encoded.data, encoded.length);
    text_free(&encoded);
    free(folder);
    free(path);
    return status;
}
