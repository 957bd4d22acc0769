# The tests for Windows, built with MinGW and run under Wine. ./dev reads this file.

windows_root=$root/build/windows_root

# debian_source PACKAGE...: unpacks them in the current folder, without changing the system's lists.
debian_source() {
  mkdir -p apt/{lists/partial,cache,sources}
  sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >apt/sources/src.sources
  local options=(-qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/apt/sources"
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt/cache" -o APT::Sandbox::User=root)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" source "$@" >/dev/null
}

# for_windows SOURCE_FOLDER [-DOPTION...]
for_windows() {
  local built=${1##*/}.built
  cmake -S "$1" -B "$built" -G Ninja --toolchain "$root/cmake/mingw.cmake" -Wno-dev --log-level=ERROR \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$windows_root" -DBUILD_TESTING=OFF "${@:2}"
  cmake --build "$built" --parallel "$cores" --target install
}

# Libraries with a C interface come built, from conda-forge and Debian. The others must be MinGW's
# own work, and are built from Debian's sources.
require_windows_libraries() (
  [[ -e $windows_root/whole ]] && return
  CONDA_SUBDIR=win-64 from_conda "$root/build/windows_conda" Library/bin/archive.dll libarchive 'openssl=3'
  local conda=$root/build/windows_conda/Library work=$windows_root/work
  rm -rf "$windows_root"
  mkdir -p "$windows_root"/{include,lib,bin,share/cmake} "$work"
  cd "$work"
  cp -r "$conda"/include/{archive*.h,openssl} /usr/include/{CL,CLI,nlohmann} "$windows_root/include"
  cp -r /usr/share/cmake/{CLI11,nlohmann_json} "$windows_root/share/cmake"
  cp "$conda/lib/archive.lib" "$windows_root/lib/libarchive.dll.a"
  cp "$conda/lib/libcrypto.lib" "$windows_root/lib/libcrypto.dll.a"
  cp "$conda"/bin/{archive,charset,iconv,icu*[0-9],lib*,lz*,zlib,zstd}.dll /usr/x86_64-w64-mingw32/lib/{zlib1,libwinpthread-1}.dll \
    /usr/lib/gcc/x86_64-w64-mingw32/*-posix/lib{stdc++-6,gcc_s_seh-1}.dll "$windows_root/bin"
  debian_source fmtlib highway libcsv simdjson
  {
    for_windows fmtlib-*[0-9] -DFMT_TEST=OFF -DFMT_DOC=OFF
    for_windows highway-*[0-9] -DHWY_ENABLE_{CONTRIB,EXAMPLES,TESTS}=OFF
    for_windows simdjson-*[0-9] -DSIMDJSON_DEVELOPER_MODE=OFF -DCMAKE_CXX_FLAGS=-Wa,-muse-unaligned-vector-move
    for_windows /usr/src/googletest
  } >/dev/null
  x86_64-w64-mingw32-gcc-posix -O2 -c libcsv-*/libcsv.c
  x86_64-w64-mingw32-ar rcs "$windows_root/lib/libcsv.a" libcsv.o
  cp libcsv-*/csv.h "$windows_root/include"
  cd "$root"
  rm -rf "$work"
  touch "$windows_root/whole"
)

use_wine() {
  export WINEPREFIX=$root/build/wine WINEDEBUG=-all WINEPATH=$windows_root/bin LC_ALL=C.UTF-8
  mkdir -p "$WINEPREFIX"
  # Wine's services keep the standard error of whatever starts them, and ctest waits for its end.
  wineserver --persistent
  trap 'wineserver --kill' EXIT
  wine wineboot --init 2>/dev/null
}

long_windows() {
  require g++-mingw-w64-x86-64-posix: libz-mingw-w64-dev: wine: wine64: googletest: dpkg-dev:
  require_windows_libraries
  use_wine
  test_preset windows
}
