// weir_bench_cuda TRACES [SECTION...]: as weir_bench, for what needs a GPU.

#include <array>

#include "../scan/race.hpp"
#include "../sections.hpp"
#include "../timing.hpp"
#include "driver.hpp"

int main(int argc, char** argv) {
  using namespace weir::bench;
  constexpr std::array on_cuda{
      section{"pages_cuda",
              [](const real_traces&) { measure_on("cuda", "The kind of page", name_page_kind); }},
      section{"calls_cuda",
              [](const real_traces&) { measure_on("cuda", "Driver calls", time_driver_calls); }},
      section{"cuda", measure_cuda},
      section{"pointers_cuda", measure_pointers},
      section{"serving_cuda", measure_serving},
      section{"scan_cuda",
              [](const real_traces&) { measure_on("cuda", "Inclusive sums", race_on_cuda); }},
      section{"poseidon_cuda", measure_poseidon_on_cuda},
      section{"shapes_cuda", [](const real_traces&) { sweep_poseidon_shapes("cuda"); }},
      section{"shapes_opencl", [](const real_traces&) { sweep_poseidon_shapes("opencl"); }}};
  return run_sections(on_cuda, argc, argv);
}
