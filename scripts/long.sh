# The tests that take too long for CI. ./dev reads this file.

long_parts=(kit examples sycl wheel counts unfiltered sector avx512 limits simulation cards soak pytorch
  shared analyser clang newest rusticl hip windows arm64 macos fuzz)

long_kit() {
  require_pytorch
  gpu_kit
  test_kit
}

long_examples() {
  require_rmm
  configure release -DWEIR_BUILD_TESTS=ON
  compile release
  LD_LIBRARY_PATH=$root/build/release/standin bash "$root/tests/package/examples" "$root/build/release" c++
}

long_sycl() {
  require_sycl
  test_preset sycl
}

long_wheel() {
  require git:git
  require_pytorch
  configure release -DWEIR_BUILD_TESTS=ON
  compile release weir_standin_runtime
  LD_LIBRARY_PATH=$root/build/release/standin bash "$root/tests/package/wheel" "$pytorch/bin/python"
}

long_counts() {
  WEIR_TESTS_IN_FULL=1 test_preset release --timeout 1800
}

long_unfiltered() {
  require_sycl
  local preset
  for preset in sycl asan tsan; do
    configure "$preset" -DWEIR_TEST_ALGORITHMS=ON
    compile "$preset"
    cd "$root"
    ctest --preset "$preset" --parallel "$cores" --timeout 1800 -R . -E '^$'
  done
}

# One library serves every version, so it is built once.
long_pytorch() {
  local version part built=$root/build/release
  configure release -DWEIR_BUILD_TESTS=ON
  compile release weir_cli weir_python weir_dry_run_driver weir_standin_runtime
  for version in 2.12 2.13; do
    require_pytorch $version
    for part in launchers library; do
      LD_LIBRARY_PATH=$built/standin bash "$root/tests/package/python" $part \
        "$pytorch$version/bin/python" "$built"/{python/libweir_python.so,bin/weir,src/standin/libcuda.so.1}
    done
  done
}

long_sector() {
  build
  bash "$root/tests/long/real_sector" "$root/build/release/bin/weir" "$root/../shared/poseidon/real/512MiB"
}

long_avx512() {
  require bochs:bochs bochs-term: bochsbios: vgabios:
  build
  bash "$root/tests/long/avx512/run" "$root/build/release"
}

long_shared() {
  require git:git
  bash "$root/tests/package/fetch"
}

long_limits() {
  build
  cd "$root/tests/explain"
  WEIR=$root/build/release/bin/weir python3 -B -m unittest -v limits_test
}

long_simulation() {
  configure asserting
  compile asserting weir_simulation
  "$root/build/asserting/bin/weir_simulation" 100000000
}

long_cards() {
  configure release -DWEIR_BUILD_TESTS=ON
  compile release weir_worst_card
  "$root/build/release/bin/weir_worst_card"
}

long_soak() {
  configure asserting
  compile asserting weir_soak
  local seed soak=$root/build/asserting/bin/weir_soak standin=$root/build/asserting/standin
  for seed in {1..5}; do "$soak" sim 10000000 "$seed"; done
  "$soak" cpu 4000000
  "$soak" opencl 4000000
  if [[ -e $standin/libcuda.so.1 ]]; then
    LD_LIBRARY_PATH=$standin WEIR_STANDIN_MIB=16384 "$soak" cuda 4000000
  else
    echo "cuda: skipped, since the stand-in needs CUDA 13's toolkit"
  fi
}

long_analyser() {
  cd "$root"
  install_for_lint
  tidy_all max-nodes=50000
}

long_clang() {
  require clang:clang++
  test_preset clang
}

# conda-forge's compilers, over this system's headers and libraries.
long_newest() {
  local each tools=$root/build/newest_compilers
  from_conda "$tools" bin/clang++ gxx clangxx
  for each in clang++ g++; do
    "$tools/bin/$each" --version | head -n 1
    cmake -S "$root" --preset clang -B "$root/build/newest_$each" --log-level=WARNING \
      -DCMAKE_CXX_COMPILER="$tools/bin/$each" -DCMAKE_CXX_FLAGS='--sysroot=/ -Wno-deprecated-declarations' \
      -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath,$tools/lib" -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
    compile "newest_$each"
    ctest --test-dir "$root/build/newest_$each" --parallel "$cores" --output-on-failure -E '^(package|manual)'
  done
}

# Mesa 22.3 fails the other tests for want of doubles, images of buffers and sub-devices, or its
# compiler crashes on them.
long_rusticl() {
  require mesa-opencl-icd: libclc-15:
  OCL_ICD_VENDORS=rusticl.icd RUSTICL_ENABLE=llvmpipe test_preset release \
    -R '(conformance[.]|selection_|in_place_and_shifted|runs_of_several|every_known_digest).*/opencl$|^opencl_backend' \
    -E 'conformance.*scan|sub_device|back_an_image'
}

# Debian has ROCm 5.2. conda-forge's 6.3 has no headers, so those of 6 and 7 come with Triton.
long_hip() {
  require libamdhip64-dev:
  from_conda "$root/build/rocm6" lib/libamdhip64.so.6 hip-runtime-amd=6.3.3
  require_python
  local folder version headers=(/usr/include)
  for version in 3.2.0 3.6.0; do
    folder=$root/build/triton$version
    [[ -d $folder ]] || "$python/pip" install -q --no-deps --target "$folder" "triton==$version" >&2
    headers+=("$folder/triton/backends/amd/include")
  done
  for folder in "${headers[@]}"; do
    c++ -std=c++20 -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__ -I"$root"/{include,src,tests} -I"$folder" \
      -o "$root/build/hip_headers" "$root/tests/long/hip_headers.cpp"
    "$root/build/hip_headers"
    echo "hip: the headers of $(awk '/define HIP_VERSION_M/ {printf "%s.", $3}' "$folder/hip/hip_version.h")x match"
  done
  configure release -DWEIR_BUILD_TESTS=ON
  compile release weir_hip_library
  "$root/build/release/bin/weir_hip_library"
  LD_LIBRARY_PATH=$root/build/rocm6/lib "$root/build/release/bin/weir_hip_library" gfx90a gfx1100
}

long_arm64() {
  require g++-aarch64-linux-gnu:aarch64-linux-gnu-g++ qemu-user:qemu-aarch64 mmdebstrap:mmdebstrap
  local link target=$root/build/arm64_root
  if [[ ! -d $target ]]; then
    rm -rf "$target.partial"
    mkdir -p "$root/build"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --include="${arm64_needs[*]}" \
      bookworm "$target.partial"
    find "$target.partial" -lname '/*' | while read -r link; do
      ln -sfnr "$target.partial$(readlink "$link")" "$link"
    done
    mv "$target.partial" "$target"
  fi
  test_preset arm64
}

# Zig brings Apple's C headers and libc++. Nothing is linked, since the libraries are Linux's.
long_macos() {
  require_python
  "$python/pip" install -q 'ziglang==0.14.*' >&2
  local header borrowed=$root/build/macos_headers
  mkdir -p "$borrowed"
  for header in archive{,_entry}.h CL CLI csv.h fmt gmock gtest hwy nlohmann openssl simdjson.h xxhash.h z{conf,lib}.h; do
    ln -sf "/usr/include/$header" "$borrowed"
  done
  mkdir -p "$borrowed/of_this_machine"
  ln -sf "/usr/include/$(c++ -print-multiarch)/openssl" "$borrowed/of_this_machine"
  cd "$root"
  {
    find src cli -name '*.cpp' \( -name absent.cpp -o ! -path '*/sycl/*' \) ! -path 'src/standin/*' ! -path 'src/os/windows/*'
    printf '%s\n' tests/{conformance,interop,metal}/*.cpp tests/scan/{fixture,*_test}.cpp \
      tests/support/{fixtures,gate,metal,scene}.cpp tests/memory/{program,scratch_steps}.cpp
  } | xargs -n 1 -P "$cores" "$python/python" -m ziglang c++ -target aarch64-macos.11.0 -std=c++20 \
    -fexperimental-library -Wall -Werror -O0 -g0 -I{include,src,cli,tests} -isystem "$borrowed" \
    -isystem "$borrowed/of_this_machine" \
    -DCL_TARGET_OPENCL_VERSION=120 -DWEIR_{VERSION,METAL_STANDIN}='""' -c -o "$borrowed/unused.o"
  echo "macos: everything compiles"
}

# What each has found stays in build/fuzz/inputs for the next run. Faults go to build/fuzz.
fuzz_one() {
  local parser=$1 program=traces log=$root/build/fuzz/$1.log
  [[ $parser != words ]] || program=words
  cd "$root/build/fuzz"
  if "bin/weir_fuzz_$program" -max_total_time="${WEIR_FUZZ_SECONDS:-180}" -timeout=10 -max_len=4096 \
    -close_fd_mask=1 -entropic=0 -dict=words -artifact_prefix="$parser-" "inputs/$parser" 2>"$log"; then
    echo "$parser: $(tail -n 1 "$log")"
  else
    tail -n 60 "$log" >&2
    return 1
  fi
}

long_fuzz() {
  require clang:clang++ libclang-rt-dev:
  configure fuzz
  compile fuzz weir_fuzz_traces
  compile fuzz weir_fuzz_words
  python3 -B "$root/tests/explain/seeds.py" "$root/build/fuzz"
  export root
  export -f fuzz_one
  ls "$root/build/fuzz/inputs" | xargs -n 1 -P "$cores" bash -c 'fuzz_one "$0"'
}

run_long_tests() {
  local part
  (($#)) || set -- "${long_parts[@]}"
  for part in "$@"; do [[ " ${long_parts[*]} " == *" $part "* ]] || refuse_usage; done
  require "${build_needs[@]}" "${opencl_needs[@]}" "${test_needs[@]}"
  for part in "$@"; do ("long_$part"); done
}
