// weir_bench TRACES [SECTION...]: prints each figure beside its peer and its target.

#include <array>

#include "scan/race.hpp"
#include "sections.hpp"
#include "timing.hpp"

namespace {

using namespace weir::bench;

// Reading and explaining fork, so they come before anything that starts threads.
constexpr std::array sections{
    section{"reading", measure_reading},
    section{"explaining", measure_explaining},
    section{"keeping", measure_keeping},
    section{"speed", measure_speed},
    section{"scaling", measure_scaling},
    section{"crowds", measure_crowds},
    section{"threads", measure_threads},
    section{"footprint", measure_footprint},
    section{"streams", measure_streams},
    section{"opencl", measure_opencl},
    section{"spill", measure_spill},
    section{"scratch", measure_scratch},
    section{"pipeline", measure_pipeline},
    section{"scan_one_core",
            [](const real_traces&) {
              measure_on("cpu", "Inclusive sums on one core", race_on_one_core);
            }},
    section{"scan_cpu",
            [](const real_traces&) { measure_on("cpu", "Inclusive sums", race_on_cpu); }},
    section{"scan_opencl",
            [](const real_traces&) { measure_on("opencl", "Inclusive sums", race_on_opencl); }},
    section{"poseidon", measure_poseidon},
    section{"sector_memory", measure_sector_memory}};

}  // namespace

int main(int argc, char** argv) {
  return run_sections(sections, argc, argv);
}
