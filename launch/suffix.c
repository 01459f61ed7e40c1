/* The suffixes that name a format. */
#include "launch/suffix.h"

#include <strings.h>

#include "base/path.h"
#include "base/text.h"

static const char WEIGHTS[] =
    ".safetensors .pt .pth .pt2 .pte .ptl .ts .jit .torchscript .ckpt .pkl .pickle .onnx .ort .h5 .hdf5 "
    ".keras .pb .tflite .msgpack .gguf .ggml .engine .plan .trt .mlmodel .mlpackage .caffemodel .pdparams";

/* Beside the images that the loader reads. */
static const char OTHERS[] =
    ".mrz .npy .npz .mat .json .yaml .yml .xml .csv .toml .txt .html .pdf .svg .gif .avif .heic .heif .jxl "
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
