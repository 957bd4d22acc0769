# Formatting, layers, clang-tidy, ruff and mypy. ./dev reads this file.

# Includes the files, each with a name of its own for its `main`.
as_one_unit() {
  local file
  for file in "$@"; do
    printf '#define main main_%s\n#include "%s"\n#undef main\n' "${file//[^a-z]/}" "$root/$file"
  done
}

# Checks the build's units of several files, the files that it compiles alone, and the examples that
# it leaves out. The analyser looks into a unit's files only if its name has "UnifiedSource" in it.
# Its argument sets how far the analyser looks.
tidy() {
  local unit database=build/lint/tidy/compile_commands.json
  mkdir -p "${database%/*}"
  sed 's|/unity_\([0-9]*\)_cxx|/UnifiedSource_\1|g; s/ -fno-tree-[a-z]*//g' \
    build/lint/compile_commands.json >$database
  find build/lint -name 'unity_*_cxx.cxx' | while read -r unit; do
    cp "$unit" "$(sed 's|/unity_\([0-9]*\)_cxx|/UnifiedSource_\1|' <<<"$unit")"
  done
  # The files that need SYCL are read as the host's compiler sees them.
  as_one_unit src/{backends,c,scan}/sycl/!(absent).cpp examples/*/*_sycl.cpp \
    >build/lint/src/UnifiedSource_sycl.cpp
  {
    printf '#define %s // NOLINT\n' 'SYCL_LANGUAGE_VERSION 202012' '__INTEL_LLVM_COMPILER 20250300' \
      'ONEDPL_USE_DPCPP_BACKEND 1' 'ONEDPL_USE_TBB_BACKEND 0'
    as_one_unit tests/sycl/*.cpp tests/promise/*/on_sycl.cpp bench/scan/sycl.cpp
  } >build/lint/tests/UnifiedSource_sycl.cpp
  {
    printf '%s\n' build/lint/{src,tests}/UnifiedSource_sycl.cpp
    sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' $database |
      awk -v build="$root/build/" 'index($0, build) != 1 || /UnifiedSource/'
    printf '%s\n' examples/*.cpp examples/{clusters,neighbour_list,renderer}/!(*_sycl).cpp \
      examples/adapters/containers.cpp tests/long/{fuzz_,avx512/}*.cpp tests/promise/*/!(*_sycl).cpp \
      src/backends/cuda/no_kernels.cpp
  } | awk '!seen[$0]++' | xargs -d '\n' -n 1 -P "$cores" \
    "$clang_tidy" --quiet -p "${database%/*}" --extra-arg={-I"$root"/{tests,src},-Wno-deprecated-declarations} \
    --extra-arg={-Xclang,-analyzer-config,-Xclang,"$1"} \
    --extra-arg=-idirafter{"$oneapi","$onedpl"}/include 2>&1 | sed '/ generated\.$/d'
}

# The files that only other builds compile, against those builds' headers.
tidy_adapters() {
  require_pytorch
  local torch=$pytorch/lib/python3.12/site-packages/torch/include
  local flags=(-std=c++20 -isystem{"$torch"{,/torch/csrc/api/include},"$torch"/../../nvidia/cu13/include}
    -isystem"$torch/../../triton/backends/nvidia/include")
  "$clang_tidy" --quiet python/weir/pytorch/*.cpp bench/c10_pairs.cpp tests/python/*.cpp -- \
    "${flags[@]}" -Ipython/weir/pytorch \
    -Xclang -analyzer-config -Xclang "$1"
  "$clang_tidy" --quiet examples/adapters/*.c tests/promise/*/in_c.c -- -std=c99 -Iinclude
}

install_for_lint() {
  require "${build_needs[@]}" "${opencl_needs[@]}" "${test_needs[@]}" "${bench_needs[@]}" \
    "${lint_needs[@]}"
  require_clang_tidy
  require_vma
  require_rmm
  require_sycl
  require_onedpl
  require_python
  "$python/pip" install -q ruff mypy matplotlib
}

check_forms() {
  local sources
  mapfile -t sources < <(git ls-files --cached --others --exclude-standard '*.[ch]pp' '*.cu' '*.cuh' '*.[ch]')
  if [[ $1 == --fix ]]; then
    clang-format -i "${sources[@]}"
    "$python/ruff" format -q
  fi
  clang-format --dry-run --Werror "${sources[@]}"
  "$python/ruff" format --check -q
  "$python/ruff" check -q
  "$python/mypy"
  .ci/check-layers
}

tidy_all() {
  configure lint -DWEIR_BUILD_PYTHON=ON -DWEIR_VMA_INCLUDE_DIR="$vma/include" -DWEIR_RMM_DIR="$rmm"
  # Installing PyTorch and checking the adapters take one core, so they run beside the rest.
  # A pipeline waits for both sides, and fails if either does.
  tidy_adapters "$1" >&2 | tidy "$1"
}

lint() {
  cd "$root"
  phase "install for lint" install_for_lint
  phase "formats, ruff, mypy and layers" check_forms "${1:-}"
  phase clang-tidy tidy_all mode=shallow
  echo "lint: clean"
}
