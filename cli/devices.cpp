#include <memory>

#include <fmt/core.h>

#include <weir/device.hpp>

#include "commands.hpp"
#include "core/sizes.hpp"
#include "text.hpp"

namespace weir::cli {
namespace {

void list_as_json(const device_list& found) {
  auto devices = nlohmann::ordered_json::array();
  for (const device_info& each : found.devices) {
    devices.push_back({{"name", each.name},
                       {"description", each.description},
                       {"memory_bytes", each.memory_bytes}});
  }
  auto unavailable = nlohmann::ordered_json::array();
  for (const unavailable_backend& each : found.unavailable) {
    unavailable.push_back({{"name", each.name}, {"reason", each.reason}});
  }
  print_json({{"devices", devices}, {"unavailable", unavailable}});
}

void list_as_text(const device_list& found) {
  for (const device_info& each : found.devices) {
    fmt::print("{:<10}{:>9}  {}\n", each.name, detail::format_bytes(each.memory_bytes),
               printable(each.description));
  }
  if (!found.unavailable.empty()) fmt::print("\nnot available:\n");
  for (const unavailable_backend& each : found.unavailable) {
    fmt::print("{:<10}{}\n", each.name, printable(each.reason));
  }
}

}  // namespace

void add_devices(CLI::App& app) {
  CLI::App* command = app.add_subcommand("devices", "List the devices, and why others are missing");
  const CLI::Option* json = command->add_flag("--json")->description("Print one JSON object");
  command->callback([json] { (*json ? list_as_json : list_as_text)(list_devices()); });
}

}  // namespace weir::cli
