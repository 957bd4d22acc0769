#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>

#include <fmt/format.h>

#include <weir/error.hpp>

#include "commands.hpp"
#include "core/numbers.hpp"
#include "core/sizes.hpp"
#include "progress.hpp"
#include "sector/build.hpp"
#include "text.hpp"

namespace weir::cli {
namespace {

struct tree_arguments {
  std::string cache;
  std::string sector_size;
  std::string replica;
  std::optional<std::string> data;
  std::optional<std::string> layers;
  std::vector<std::string> devices;
  std::optional<std::string> budget;
  bool lotus = false;
  bool json = false;
};

std::string lotus_variable(const std::string& name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
  const char* const value = std::getenv(("EXTSEAL_PC2_" + name).c_str());
  if (value == nullptr || *value == 0) {
    throw invalid_argument("--lotus needs EXTSEAL_PC2_" + name + ", which a Lotus worker sets");
  }
  return value;
}

detail::sector_job job_of(tree_arguments given) {
  if (given.lotus) {
    given.cache = lotus_variable("CACHE");
    given.sector_size = lotus_variable("SECTOR_SIZE");
    given.replica = lotus_variable("SEALED");
  } else if (given.cache.empty() || given.sector_size.empty() || given.replica.empty()) {
    throw invalid_argument("tree needs CACHE_DIR, --sector-size and --replica, or --lotus");
  }
  std::optional<std::size_t> layers;
  if (given.layers && !(layers = detail::parse_number<std::size_t>(*given.layers))) {
    throw invalid_argument(fmt::format(R"(--layers: "{}" is not a count)", *given.layers));
  }
  detail::sector_job job{{parse_size(given.sector_size), layers}, given.cache, given.replica};
  // The wrong last layer would be added to the only copy of the data.
  const std::string further = detail::sector_layout::layer_name(job.layout.layers);
  if (!layers && exists(job.cache / further)) {
    throw invalid_argument(
        fmt::format("a sector of this size has {} layers, but {} has {}; say "
                    "how many with --layers",
                    job.layout.layers, given.cache, further));
  }
  if (given.data) job.data = *given.data;
  if (given.budget) job.budget_bytes = parse_size(*given.budget);
  return job;
}

std::string hex(const poseidon::node& value) {
  return fmt::format("{:02x}", fmt::join(value, ""));
}

void print_tree_as_json(const detail::sector_layout& layout, const detail::sector_result& made,
                        const std::vector<std::string>& devices, double seconds) {
  print_json({{"comm_c", hex(made.comm_c)},
              {"comm_r_last", hex(made.comm_r_last)},
              {"comm_r", hex(made.comm_r)},
              {"hashes", layout.hashes()},
              {"seconds", seconds},
              {"devices", devices},
              {"batch_columns", made.batch_columns},
              {"peak_held_bytes", made.peak_held_bytes},
              {"driver_allocations", made.driver_allocations},
              {"stage_seconds",
               {{"reading", made.spent.reading},
                {"waiting_for_the_device", made.spent.waiting_for_the_device},
                {"checking", made.spent.checking},
                {"writing", made.spent.writing}}}});
}

void print_tree_as_text(const detail::sector_layout& layout, const detail::sector_result& made,
                        const std::vector<std::string>& devices, double seconds) {
  fmt::print("comm_c       {}\ncomm_r_last  {}\ncomm_r       {}\n\n", hex(made.comm_c),
             hex(made.comm_r_last), hex(made.comm_r));
  fmt::print("{} hashes in {:.2f} s on {}, in {} of memory and batches of {} columns\n",
             grouped(layout.hashes()), seconds, fmt::join(devices, ", "),
             detail::format_bytes(made.peak_held_bytes), grouped(made.batch_columns));
  fmt::print(
      "these overlap: reading {:.2f} s, waiting for the device {:.2f} s, checking {:.2f} s, "
      "writing {:.2f} s\n",
      made.spent.reading, made.spent.waiting_for_the_device, made.spent.checking,
      made.spent.writing);
}

void run_tree(const tree_arguments& given) {
  const auto start = std::chrono::steady_clock::now();
  detail::sector_job job = job_of(given);
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit then fails a write, as a full disk does
  std::vector<device> devices;
  for (const std::string& name : given.devices) devices.push_back(open(name));
  if (devices.empty()) devices.push_back(open());
  std::vector<poseidon::hasher> hashers;
  std::vector<std::string> names;
  for (const device& each : devices) {
    hashers.emplace_back(each);
    if (names.size() < job.layout.base_trees) names.push_back(each.info().name);
  }

  std::optional<progress_bar> bar("hashing");
  job.progress = [&](std::size_t columns) {
    bar->show(static_cast<double>(columns) / static_cast<double>(job.layout.nodes));
  };
  const detail::sector_result made = detail::build_sector(job, hashers);
  bar.reset();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  (given.json ? print_tree_as_json : print_tree_as_text)(job.layout, made, names, took.count());
}

}  // namespace

void add_tree(CLI::App& app) {
  const auto given = std::make_shared<tree_arguments>();
  CLI::App* command =
      app.add_subcommand("tree", "Encode a Filecoin sector and build its Poseidon trees");
  CLI::Option* const lotus = command->add_flag(
      "--lotus", given->lotus, "Take the folder, size and replica from a Lotus worker's variables");
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type);
  };
  option("CACHE_DIR", given->cache, "FOLDER", "Has the layers, and gets the trees")
      ->excludes(lotus);
  option("--sector-size", given->sector_size, "SIZE", "Such as 32GiB")->excludes(lotus);
  option("--replica", given->replica, "FILE", "Encoded in place, unless --data is given")
      ->excludes(lotus);
  option("--data", given->data, "FILE", "The unsealed data, which is left alone")->excludes(lotus);
  option("--layers", given->layers, "N", "2, 8 or 11, in place of the sector size's own count");
  option("--device", given->devices, "NAME[,NAME...]",
         "cpu, cuda[:N] or opencl[:N]; the default is the first GPU, or else cpu")
      ->delimiter(',')
      ->allow_extra_args(false);
  option("--budget", given->budget, "SIZE", "The most device and pinned memory, for all devices");
  command->add_flag("--json", given->json, "Print one JSON object");
  command->callback([given] { run_tree(*given); });
}

}  // namespace weir::cli
