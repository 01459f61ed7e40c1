/* The suffixes that name a format. */
#include "launch/suffix.h"

#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

static const char WEIGHTS[] =
    ".safetensors .pt .pth .pt2 .pte .ptl .ts .jit .torchscript .ckpt .pkl .pickle .onnx .ort .h5 .hdf5 "
    ".keras .pb .tflite .msgpack .gguf .ggml .engine .plan .trt .mlmodel .mlpackage .caffemodel .pdparams";

/* Beside the images that the loader reads. */
static const char OTHERS[] = ".mrz .npy .npz .mat .json .jsonl .yaml .yml .xml .csv .toml .txt .html .pdf "
                             ".svg .gif .avif .heic .heif .jxl "
                             ".jp2 .zip .tar .gz .tgz .bz2 .xz .zst .7z";

bool suffix_names_weights(const char *path)
{
    return text_has_words(WEIGHTS, path_extension(path), ' ');
}

Status suffix_check(const char *path, const char *suffix)
{
    const char *given = path_extension(path);
    bool promises = suffix_names_weights(path) || path_is_image(path) || text_has_words(OTHERS, given, ' ');
    if (!promises || strcasecmp(given, suffix) == 0)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "this command writes no %s file, so end the name %s in %s instead", given,
                path, suffix);
}

Status suffix_check_target(const char *path, const char *suffix)
{
    if (folder_exists(path))
        return FAIL(STATUS_BAD_INPUT, "%s is a folder; name a file that ends in %s", path, suffix);
    TRY(suffix_check(path, suffix));
    char *folder = path_folder(path);
    Status status =
        folder_exists(folder) ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "the folder %s does not exist", folder);
    free(folder);
    return status;
}
