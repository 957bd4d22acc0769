# For the scripts beside it, which use weir from outside the checkout. It enters a scratch folder.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "$*" >&2
  exit 1
}

# A repository of the sources as they are now, committed or not. It sets url and commit.
publish_sources() {
  mkdir origin
  cp -r "$root"/{CMakeLists.txt,LICENSE,README.md,pyproject.toml,cli,cmake,include,python,src} origin
  git -C origin init -q
  git -C origin add .
  git -C origin -c user.name=weir -c user.email= -c commit.gpgsign=false commit -qm sources
  url=file://$scratch/origin
  commit=$(git -C origin rev-parse HEAD)
}

# unpack_and_configure_examples BUILD_DIR COMPILER LINKER_FLAGS: against the CPack archive, which
# goes to the folder weir.
unpack_and_configure_examples() {
  cpack --config "$1/CPackConfig.cmake" -B packed
  mkdir weir
  tar -xf packed/weir-*.tar.gz -C weir --strip-components=1
  cp -r "$root/examples" "$root/samples" .
  cmake -S examples -B build -G Ninja -DCMAKE_PREFIX_PATH="$scratch/weir" -DCMAKE_CXX_COMPILER="$2" \
    -DCMAKE_EXE_LINKER_FLAGS="${3:-}" -DWEIR_CUDA_ARCH=compute_75 -DRMM_ROOT="$root/build/rmm" \
    -DCMAKE_BUILD_TYPE=Quick -DCMAKE_CXX_FLAGS_QUICK=-O1
}

# Enters a copy of the Python package's tests, for the two functions below.
enter_python_tests() {
  cp -r "$root/examples/adapters" "$root/samples" "$root/tests/python" .
  cd python
  # Without its bytecode, each import of PyTorch takes seconds longer.
  unset PYTHONDONTWRITEBYTECODE
  export XDG_CACHE_HOME=$scratch/hooks PYTHONPYCACHEPREFIX=$scratch/bytecode WEIR_SHARED=$root/../shared
}

# test_launchers PYTHON: the runner and the dry run.
test_launchers() {
  "$1" -m unittest -v runner_test dry_run_test
}

# test_library PYTHON: alone, under PyTorch and CuPy, and as each release has promised.
test_library() {
  "$1" -m unittest -v reports_test pytorch_test cuda_test spill_test cupy_test model_test
  for release in "$root"/tests/promise/*/; do
    (cd "$release" && "$1" -m unittest -v package_test)
  done
}
