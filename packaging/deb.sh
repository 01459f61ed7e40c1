#!/bin/bash
# Turns a tree that was installed with PREFIX=/usr into a Debian package: deb.sh TREE VERSION PACKAGE
#
# The dependencies are those of the system that it was built on. The CUDA plug-ins add none, since they look for
# NVIDIA's libraries when they are used.
set -euo pipefail
umask 022
tree=$(realpath "$1")
version=$2
package=$(realpath --canonicalize-missing "$3")
maintainer="${DEBFULLNAME:-The Millrace authors} <${DEBEMAIL:-authors@millrace.invalid}>"

cd "$tree"
mapfile -t programs < <(find "$tree"/usr/bin "$tree"/usr/libexec -type f)
strip --strip-debug --remove-section=.comment "${programs[@]}"
gzip -9n usr/share/man/man1/*
mv usr/share/doc/millrace/{LICENSE,copyright}

# dpkg-shlibdeps runs only in what looks like a source package.
mkdir debian DEBIAN
touch debian/control
depends=$(dpkg-shlibdeps -O --warnings=0 "${programs[@]}")
rm -r debian

find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
cat >DEBIAN/control <<END
Package: millrace
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du --summarize --apparent-size --block-size=1K usr | cut -f 1)
Depends: ${depends#*=}
Recommends: ca-certificates
Section: science
Priority: optional
Description: pipeline that trains vision networks
 One command, launch, trains the network that a TOML file describes, on CPUs
 or NVIDIA GPUs. Its loader, trainer, logger and checkpointer are separate
 processes, and any of them may be restarted without changing the result.
END
chmod -R u=rwX,go=rX,g-s .
dpkg-deb --root-owner-group --build . "$package"
