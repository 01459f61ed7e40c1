#!/bin/bash
# Sees that system packages are there: packages.sh check|install NEED...
#
# A need is a linker flag or a name from the table below. `check` says what is lacking and how to get it.
# `install` gets it with apt: after asking on a terminal, and at once as root without one.
set -euo pipefail
: "${CC:=cc}" "${CXX:=g++}"

# need, Debian package, how to tell that it is there, name for other systems
table="
cc              build-essential         program:${CC%% *}       a C compiler
c++             g++                     program:${CXX%% *}      a C++ compiler
-l:libarchive.a libarchive-dev          header:archive.h        libarchive, as a static library (or LIBARCHIVE=-larchive)
-larchive       libarchive-dev          header:archive.h        libarchive
-lcmocka        libcmocka-dev           header:cmocka.h         cmocka
-lcrypto        libssl-dev              header:openssl/evp.h    OpenSSL
-lcsv           libcsv-dev              header:csv.h            libcsv
-lcurl          libcurl4-openssl-dev    header:curl/curl.h      libcurl
-lutf8proc      libutf8proc-dev         header:utf8proc.h       utf8proc
-ldeflate       libdeflate-dev          header:libdeflate.h     libdeflate
-ldnnl          libdnnl-dev             header:dnnl.h           oneDNN
-lfuse3         libfuse3-dev            header:fuse3/fuse.h     libfuse 3.12 or later
-lgif           libgif-dev              header:gif_lib.h        giflib
-lexpat         libexpat1-dev           header:expat.h          Expat
-lgloo          libgloo-dev             header:gloo/context.h   Gloo
-ljansson       libjansson-dev          header:jansson.h        Jansson
-ljpeg          libjpeg-dev             header:jpeglib.h        libjpeg-turbo
-lpng           libpng-dev              header:png.h            libpng
-lprotobuf-c    libprotobuf-c-dev       header:protobuf-c/protobuf-c.h protobuf-c
-ltiff          libtiff-dev             header:tiffio.h         libtiff
-ltomlplusplus  libtomlplusplus-dev     header:toml++/toml.h    toml++
-luring         liburing-dev            header:liburing.h       liburing
-lwebp          libwebp-dev             header:webp/decode.h    libwebp
-lwebpdemux     libwebp-dev             header:webp/demux.h     libwebpdemux
-lxxhash        libxxhash-dev           header:xxhash.h         xxHash
-lyajl          libyajl-dev             header:yajl/yajl_parse.h YAJL
-lyaml          libyaml-dev             header:yaml.h           LibYAML
-lz             zlib1g-dev              header:zlib.h           zlib
-lzip           libzip-dev              header:zip.h            libzip
-lzmq           libzmq3-dev             header:zmq.h            ZeroMQ
protoc-c        protobuf-c-compiler     program:protoc-c        protobuf-c's compiler
onnx-schema     libonnx-dev             file:${ONNX_SCHEMA_FOLDER:-/usr/include/onnx}/onnx.proto \
                ONNX's onnx.proto (ONNX_SCHEMA_FOLDER=DIR says where)
python          python3-venv            python:3.11             Python 3.11 or later, with venv
ip              iproute2                program:ip              iproute2
ps              procps                  program:ps              procps
zip             zip                     program:zip             Info-ZIP
chromium        chromium                program:chromium        Chromium
chromedriver    chromium-driver         program:chromedriver    ChromeDriver
git             git                     program:git             Git
clang           clang                   program:clang           Clang
libfuzzer       libclang-rt-dev         package:libclang-rt-dev libFuzzer
clang-format    clang-format            program:clang-format    clang-format
clang-tidy      clang-tidy              program:clang-tidy      clang-tidy
clang-omp       libomp-dev              package:libomp-dev      LLVM's OpenMP headers
shellcheck      shellcheck              program:shellcheck      ShellCheck
patchelf        patchelf                program:patchelf        PatchELF
dpkg-dev        dpkg-dev                program:dpkg-shlibdeps  dpkg-dev
fashion-mnist   dataset-fashion-mnist   folder:${FASHION_MNIST:-/usr/share/datasets/fashion-mnist} \
                Fashion-MNIST's four .gz files (FASHION_MNIST=DIR says where)
"

present() {
    local what=${1#*:}
    case $1 in
    program:*) PATH=$PATH:/usr/sbin command -v "$what" ;;
    file:*) test -f "$what" ;;
    folder:*) test -d "$what" ;;
    package:*) ! command -v dpkg-query || dpkg-query --show --showformat '${Status}' "$what" | grep 'ok installed' ;;
    python:*) python3 -c "import ensurepip, sys; sys.exit(sys.version_info < (${what/./, }))" ;;
    header:*)
        # shellcheck disable=SC2086 # both variables are lists of words
        printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$what" | $CC ${CPPFLAGS:-} -E -
        ;;
    esac >/dev/null 2>&1
}

# Sets `packages` and `names` to what is lacking.
survey() {
    packages=()
    names=
    local need row package probe name
    for need in "$@"; do
        if ! row=$(awk -v need="$need" '$1 == need' <<<"$table" | grep .); then
            echo "$0 does not know which package has $need; add a row to its table" >&2
            exit 2
        fi
        read -r _ package probe name <<<"$row"
        present "$probe" && continue
        [[ " ${packages[*]} " == *" $package "* ]] || packages+=("$package")
        names+="  $name"$'\n'
    done
}

refuse() {
    if command -v apt-get >/dev/null; then
        printf 'Some system packages are missing. Install them with:\n  sudo apt-get install %s\n' "${packages[*]}"
    else
        printf 'Install these, with their development files, and try again:\n%s' "$names"
    fi >&2
    exit 1
}

install_packages() {
    local sudo=() answer
    command -v apt-get >/dev/null || refuse
    if ((EUID != 0)); then
        { [[ -t 0 ]] && command -v sudo >/dev/null; } || refuse
        sudo=(sudo)
    fi
    printf 'These system packages are needed:\n  %s\n' "${packages[*]}"
    if [[ -t 0 ]]; then
        read -r -p "Install them with ${sudo[*]:+sudo }apt-get? [Y/n] " answer || refuse
        [[ ${answer,,} =~ ^(y|yes|)$ ]] || refuse
    fi
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    # One broken source among several should not stop us.
    "${apt[@]}" update || true
    "${apt[@]}" install --yes --no-install-recommends "${packages[@]}"
}

action=$1
shift
survey "$@"
((${#packages[@]})) || exit 0
[[ $action == install ]] || refuse
install_packages
survey "$@"
if ((${#packages[@]})); then
    printf 'Still not found after installing:\n%s' "$names" >&2
    exit 1
fi
