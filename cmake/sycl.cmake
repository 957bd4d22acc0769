# Sets WEIR_SYCL if the compiler has SYCL with the two extensions that fences need.

include(CheckCXXSourceCompiles)
block()
  set(CMAKE_REQUIRED_FLAGS -fsycl)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_cxx_source_compiles([[
    #include <sycl/sycl.hpp>
    #if defined(__INTEL_LLVM_COMPILER) && __INTEL_LLVM_COMPILER < 20250300
    #error "older barriers can ignore depends_on, and so drop a wait between queues"
    #endif
    bool fence(sycl::queue& queue) {
      queue.ext_oneapi_submit_barrier();
      return queue.ext_oneapi_get_last_event().has_value();
    }]] WEIR_SYCL)
endblock()

# Otherwise the first scan would compile the kernels of all the others too, for several seconds.
set(WEIR_SYCL_LINK_OPTIONS -fsycl -fsycl-device-code-split=per_kernel)

# Only these files pay for SYCL's second pass.
function(weir_add_sycl_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES
    COMPILE_OPTIONS -fsycl SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
