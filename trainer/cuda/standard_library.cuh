/* What our headers need of C's, for NVRTC. It has the functions of <math.h> built in. */
#ifndef TRAINER_CUDA_STANDARD_LIBRARY_CUH
#define TRAINER_CUDA_STANDARD_LIBRARY_CUH

using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define FLT_MIN 0x1p-126F
#define FLT_MAX 0x1.fffffep127F

extern "C" int memcmp(const void *a, const void *b, size_t bytes);

#endif
