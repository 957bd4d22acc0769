// What crosses between C and C++: handles, spans, structs that grow, and errors.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>

#include <weir/weir.h>
#include <weir/device.hpp>
#include <weir/error.hpp>
#include <weir/pool.hpp>

struct weir_device {
  weir::device device;
};

struct weir_stream {
  weir::stream stream;
  std::shared_ptr<void> native{};
};

struct weir_event {
  weir::event point;
};

struct weir_pool {
  weir::pool pool;
};

namespace weir::detail::c {

/// Keeps the text of the exception that is being handled, and gives its status.
weir_status note_failure() noexcept;

template <class Body>
weir_status attempt(Body body) noexcept {
  try {
    body();
    return WEIR_OK;
  } catch (...) {
    return note_failure();
  }
}

template <class T>
T& given(T* argument, const char* what) {
  if (argument == nullptr) throw invalid_argument(std::string(what) + " is null");
  return *argument;
}

inline const device& device_of(const weir_device* handle) {
  return given(handle, "the device").device;
}

inline const stream& stream_of(const weir_stream* handle) {
  return given(handle, "the stream").stream;
}

inline const event& event_of(const weir_event* handle) {
  return given(handle, "the event").point;
}

inline pool& pool_of(weir_pool* handle) {
  return given(handle, "the pool").pool;
}

/// Checks that there is an array, unless it is empty.
template <class T>
std::span<T> array_at(T* first, std::size_t count, const char* what) {
  return {count != 0 ? &given(first, what) : first, count};
}

/// Stores what `compute` returns, after checking that there is a place for it.
template <class Result, class Compute>
weir_status produce(Result* result, Compute compute) noexcept {
  return attempt([&] {
    Result& place = given(result, "the place for the result");
    place = compute();
  });
}

span from_c(const weir_span& memory) noexcept;
weir_span to_c(const span& memory) noexcept;

/// Refuses a value that is not one of the `count` that the header lists.
std::size_t one_of(std::int64_t value, std::size_t count, const char* what);

/// Refuses a size that was never set.
std::size_t checked_struct_size(std::size_t stated);

/// A program that is older than the library leaves the later options at 0. A newer one may too.
template <class Options>
Options read_options(const Options* theirs) {
  Options ours{};
  if (theirs == nullptr) return ours;
  const std::size_t stated = checked_struct_size(theirs->struct_size);
  const std::size_t known = std::min(stated, sizeof(ours));
  const auto* const bytes = reinterpret_cast<const unsigned char*>(theirs);
  if (std::any_of(bytes + known, bytes + stated, [](unsigned char each) { return each != 0; })) {
    throw invalid_argument("an option is set that weir " + std::string(weir_version()) + " lacks");
  }
  std::memcpy(&ours, theirs, known);
  return ours;
}

/// Fills as much as both sides know, and clears the rest.
template <class Report>
void write_report(Report* theirs, Report ours) {
  ours.struct_size = checked_struct_size(given(theirs, "the place for the result").struct_size);
  std::memset(theirs, 0, ours.struct_size);
  std::memcpy(theirs, &ours, std::min(ours.struct_size, sizeof(ours)));
}

}  // namespace weir::detail::c
