/* Lists of point clouds, as text and as .npy arrays of strings. */
#include "tasks/contrast/loader/clouds.h"

#include "tests/fuzz/loader/listing.h"

void fuzz_begin(void)
{
    static const char array[] =
        "\x93NUMPY\x01\x00\x36\x00{'descr':'<U2','fortran_order':False,'shape':(2,),}  \n"
        "a\0\0\0\0\0\0\0\xe4\0\0\0b\0\0\0";
    fuzz_file("data/a", "", 0);
    fuzz_file("data/x/b.ply", "", 0);
    fuzz_seed_text("# scans\na\r\n\"C:\\scans\\x\\b.ply\"\nmissing.npy\n");
    fuzz_seed(array, sizeof array - 1);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    list_twice(clouds_list, fuzz_file("data/train.txt", data, bytes));
}
