// Checks a scan's arguments, the same way on every back end.

#include "scan/engine.hpp"

#include <cstring>
#include <string>

#include "device/access.hpp"
#include "device/operands.hpp"

namespace weir::detail {

void check_scan_input(const scan_engine& engine, scan_input input) {
  if (input != same_input && !engine.widens())
    throw invalid_argument("only a built-in sum takes input that is narrower than its results");
}

std::size_t scan_workspace_bytes(const scan_engine& engine, std::size_t count) noexcept {
  return asked_workspace_bytes(engine, count);
}

void run_scan(const scan_engine& engine, const scan_request& request, span workspace,
              const stream& on) {
  stream_state& queue = access::state(on);
  check_device("the scan", access::state(engine.owner()), queue.device());
  const std::size_t count = request.count;
  const item_layout item = engine.item();
  const bool is_narrow = request.input != same_input;
  if (is_narrow) check_scan_input(engine, request.input);
  const std::size_t in_bytes = input_bytes(request.input, item.bytes);
  const algorithm_call call{queue, "a scan", count, item.bytes};
  const operand in = algorithm_call{queue, "a scan", count, in_bytes}.take("the input", request.in);
  const operand out = call.take("the output", request.out);
  const operand total =
      call.take("the total", request.total, request.total.empty() ? 0 : item.bytes);
  const operand room = call.take("the workspace", workspace, scan_workspace_bytes(engine, count));
  const operand counted = take_number(call, "the count", request.counted);
  check_aligned(in, is_narrow ? in_bytes : item.alignment);
  check_aligned(out, item.alignment);
  check_aligned(total, item.alignment);
  check_apart(in, out, !is_narrow);
  for (const operand* each : {&in, &out, &total, &counted}) check_apart(*each, room);
  for (const operand* each : {&in, &out, &counted}) check_apart(*each, total);
  check_apart(counted, out);

  if (count == 0 && request.total.empty()) return;
  const bool may_total_none = !request.total.empty() && (count == 0 || !request.counted.empty());
  if (request.initial == nullptr && (may_total_none || !request.inclusive)) {
    throw invalid_argument(
        std::string(may_total_none ? "the total of what may be no items" : "an exclusive scan") +
        " needs an initial value, since weir cannot know your operator's");
  }
  scan_job job{{},
               in.place,
               out.place,
               total.place,
               aligned_part(room.place),
               counted.place,
               count,
               request.inclusive,
               request.initial != nullptr,
               request.input,
               request.threads};
  if (job.has_initial) std::memcpy(&job.initial, request.initial, item.bytes);
  engine.enqueue(job, queue);
}

}  // namespace weir::detail
