/* Parts of a vector, for processors without masks. */
#include "trainer/cpu/kernels/convert.h"

#ifndef __AVX512F__
Vector vector_from_bytes(const void *from, int bytes)
{
    Vector values = {0};
    memcpy(&values, from, (size_t)bytes);
    return values;
}

void vector_to_bytes(void *to, int bytes, Vector values)
{
    memcpy(to, &values, (size_t)bytes);
}
#endif
