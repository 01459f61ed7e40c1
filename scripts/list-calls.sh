#!/bin/bash
# Prints trainer/calls/families.h, which gathers the macros that the families of calls define (trainer/calls/calls.h).
set -euo pipefail
export LC_ALL=C

echo "/* Written by $0. It has no guard, since portable.h reads it again. */"
grep -lE '^#define \w+_CALLS\(ROW, ' trainer/calls/*.h | sed 's/.*/#include "&"/'
echo
echo "#define FOR_CALLS(ROW, PORTABLE_ROW) \\"
sed -nE 's/^#define (\w+_CALLS)\(ROW, .*/    \1(ROW, PORTABLE_ROW) \\/p' trainer/calls/*.h
echo
echo "#define FAMILY_PARAMS \\"
sed -nE 's/^#define (\w+_PARAMS) .*/    \1 \\/p' trainer/calls/*.h
echo
