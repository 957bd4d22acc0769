#include <tuple>

#include <weir/scan.hpp>
#include <weir/select.hpp>

#include "c/boundary.hpp"

namespace c = weir::detail::c;

struct weir_scan {
  struct call {
    bool inclusive;
    weir::span in;
    weir::span out;
    std::size_t count;
    weir::span workspace;
    weir_scan_options options;
  };

  virtual ~weir_scan() = default;
  [[nodiscard]] virtual std::size_t workspace_bytes(std::size_t count) const = 0;
  virtual void run(const call& asked, const weir::stream& on) const = 0;
};

struct weir_selector {
  weir::detail::select_handle engine;
};

namespace {

/// In the header's order. Only the first six are for results.
using item_types = std::tuple<std::int32_t, std::uint32_t, std::int64_t, std::uint64_t, float,
                              double, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t>;
constexpr std::size_t result_types = 6;

unsigned threads_from(std::size_t threads) {
  return static_cast<unsigned>(std::min<std::size_t>(threads, UINT32_MAX));
}

template <class T, class Input>
class typed_scan final : public weir_scan {
 public:
  typed_scan(const weir::device& owner, weir::scan_op op) : scan_(owner, op) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t count) const override {
    return scan_.workspace_bytes(count);
  }

  void run(const call& asked, const weir::stream& on) const override {
    const auto& [inclusive, in, out, count, workspace, given] = asked;
    weir::scan_options<T> chosen{.total = c::from_c(given.total),
                                 .count = c::from_c(given.count),
                                 .threads = threads_from(given.threads)};
    if (given.initial != nullptr) std::memcpy(&chosen.initial.emplace(), given.initial, sizeof(T));
    if (inclusive) return scan_.inclusive(in, out, count, workspace, on, chosen);
    scan_.exclusive(in, out, count, workspace, on, chosen);
  }

 private:
  weir::scan<T, Input> scan_;
};

/// Gives `make(T())` for that one of the first `Count` types.
template <std::size_t Count, class Make>
weir_scan* with_type(std::size_t type, Make make) {
  if constexpr (Count > 1) {
    if (type != Count - 1) return with_type<Count - 1>(type, make);
  }
  return make(std::tuple_element_t<Count - 1, item_types>());
}

weir_scan* load_typed(const weir::device& owner, int type, int input, weir::scan_op op) {
  constexpr std::size_t input_types = std::tuple_size_v<item_types>;
  return with_type<result_types>(
      c::one_of(type, result_types, "a type of item"), [&]<class T>(T /*zero*/) {
        return with_type<input_types>(
            c::one_of(input, input_types, "a type of input"),
            [&]<class Input>(Input /*zero*/) -> weir_scan* {
              if constexpr (std::is_same_v<T, Input> ||
                            (sizeof(Input) < sizeof(T) &&
                             std::is_integral_v<T> == std::is_integral_v<Input>)) {
                return new typed_scan<T, Input>(owner, op);
              } else {
                throw weir::invalid_argument(
                    "the input is a narrower integer, or a float for sums in double");
              }
            });
      });
}

weir_status run_typed(bool inclusive, const weir_scan* scan, weir::span in, weir::span out,
                      size_t count, weir::span workspace, weir_stream* on,
                      const weir_scan_options* options) {
  return c::attempt([&] {
    c::given(scan, "the scan")
        .run({inclusive, in, out, count, workspace, c::read_options(options)}, c::stream_of(on));
  });
}

weir_status run_selection(const weir_selector* selector, weir::detail::select_request request,
                          weir::span workspace, weir_stream* on,
                          const weir_select_options* options) {
  return c::attempt([&] {
    if (request.indices && request.item.bytes != 4 && request.item.bytes != 8)
      throw weir::invalid_argument("an index has 4 or 8 bytes");
    const weir_select_options given = c::read_options(options);
    request.counted = c::from_c(given.count);
    request.threads = threads_from(given.threads);
    weir::detail::run_select(*c::given(selector, "the selector").engine, request, workspace,
                             c::stream_of(on));
  });
}

}  // namespace

weir_status weir_scan_create(weir_device* device, int type, int op, weir_scan** created) {
  return c::produce(created, [&] {
    return load_typed(c::device_of(device), type, type,
                      static_cast<weir::scan_op>(c::one_of(op, 3, "a scan's operator")));
  });
}

weir_status weir_scan_create_wider_sum(weir_device* device, int type, int input,
                                       weir_scan** created) {
  return c::produce(
      created, [&] { return load_typed(c::device_of(device), type, input, weir::scan_op::sum); });
}

void weir_scan_destroy(weir_scan* scan) {
  delete scan;
}

size_t weir_scan_workspace_bytes(const weir_scan* scan, size_t count) {
  return scan != nullptr ? scan->workspace_bytes(count) : 0;
}

weir_status weir_scan_inclusive(const weir_scan* scan, weir_span in, weir_span out, size_t count,
                                weir_span workspace, weir_stream* on,
                                const weir_scan_options* options) {
  return run_typed(true, scan, c::from_c(in), c::from_c(out), count, c::from_c(workspace), on,
                   options);
}

weir_status weir_scan_exclusive(const weir_scan* scan, weir_span in, weir_span out, size_t count,
                                weir_span workspace, weir_stream* on,
                                const weir_scan_options* options) {
  return run_typed(false, scan, c::from_c(in), c::from_c(out), count, c::from_c(workspace), on,
                   options);
}

weir_status weir_selector_create(weir_device* device, weir_selector** created) {
  return c::produce(
      created, [&] { return new weir_selector{weir::detail::load_select(c::device_of(device))}; });
}

void weir_selector_destroy(weir_selector* selector) {
  delete selector;
}

size_t weir_selector_workspace_bytes(const weir_selector* selector, size_t count) {
  return selector != nullptr ? weir::detail::select_workspace_bytes(*selector->engine, count) : 0;
}

weir_status weir_select(const weir_selector* selector, size_t item_bytes, weir_span in,
                        weir_span flags, weir_span out, weir_span selected, size_t count,
                        weir_span workspace, weir_stream* on, const weir_select_options* options) {
  return run_selection(selector,
                       {c::from_c(in),
                        c::from_c(flags),
                        c::from_c(out),
                        c::from_c(selected),
                        {},
                        count,
                        {item_bytes, 1},
                        false,
                        0},
                       c::from_c(workspace), on, options);
}

weir_status weir_select_indices(const weir_selector* selector, size_t index_bytes, weir_span flags,
                                weir_span out, weir_span selected, size_t count,
                                weir_span workspace, weir_stream* on,
                                const weir_select_options* options) {
  return run_selection(selector,
                       {{},
                        c::from_c(flags),
                        c::from_c(out),
                        c::from_c(selected),
                        {},
                        count,
                        {index_bytes, index_bytes},
                        true,
                        0},
                       c::from_c(workspace), on, options);
}
