#!/bin/bash
# Gathers programs and the libraries they need in a folder that works wherever it is put:
# bundle.sh BUILD FOLDER PROGRAM...
#
# Each program keeps its place relative to BUILD. The C and C++ runtimes stay out, because the node's NVIDIA
# libraries are loaded into the same process and need the node's own.
set -euo pipefail

build=$1
folder=$2
shift 2
runtime='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so\..*)$'

# copy SOURCE TARGET: finds lib/ by RPATH, which unlike RUNPATH wins over LD_LIBRARY_PATH.
copy() {
    install -D "$1" "$2"
    strip --strip-debug "$2"
    patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to="${2%/*}" "$folder/lib")" "$2"
}

copy_licence() {
    local owner
    owner=$(dpkg-query --search "*/$(basename "$(realpath "$1")")" 2>/dev/null) || return 0
    owner=${owner%%:*}
    [[ ! -f /usr/share/doc/$owner/copyright ]] ||
        install -D -m 644 "/usr/share/doc/$owner/copyright" "$folder/licences/$owner"
}

newest_version() {
    find "$folder" -type f -executable -exec objdump -p {} + | grep -o "\b$1_[0-9.]\+" | sort -uV | tail -n 1
}

rm -rf "$folder"
mkdir -p "$folder/lib"
for program; do
    copy "$program" "$folder/${program#"$build"/}"
done
ldd "$@" | awk '$2 == "=>" { print $1, $3 }' | sort -u | while read -r name path; do
    [[ $name =~ $runtime ]] && continue
    copy "$path" "$folder/lib/$name"
    copy_licence "$path"
done
# The trainer holds code that was generated from this schema.
copy_licence "${ONNX_SCHEMA_FOLDER:-/usr/include/onnx}/onnx.proto"
# Part of this one is linked in.
copy_licence "$(${CC:-cc} -print-file-name=libarchive.a)"

cuda="It was built without CUDA, and trains on the CPU only."
[[ ! -f $folder/libexec/millrace/millrace-cuda.so ]] ||
    cuda="For a GPU it also needs the driver, cuBLAS and cuDNN 9, and for several NCCL. It finds them on the
library path, in the CUDA Toolkit, or in the nvidia packages of the active PyTorch installation."
[[ ! -d $folder/libexec/millrace/cuda12 ]] || cuda+=" It runs with drivers for CUDA 12 and later."
cat >"$folder/README" <<END
$("$folder/bin/launch" --version)

This folder works from anywhere, with no installation. Start with: bin/launch selftest

The machine's C and C++ runtimes must offer $(newest_version GLIBC) and $(newest_version GLIBCXX).
$cuda

lib/ holds other projects' libraries, and licences/ their terms.
END
install -d "$folder/share"
cp -r "$build/share/millrace" "$folder/share"
tar --create --exclude=runs examples LICENSE | tar --extract --directory="$folder"
