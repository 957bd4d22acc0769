#include "trace/read/plain_data.hpp"

#include <simdjson.h>

#include <fmt/core.h>

#include "trace/read/limits.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {

class plain_data::json_walk {
 public:
  explicit json_walk(plain_data& out) : out_(out) {}

  value add(simdjson::dom::element each) {  // NOLINT(misc-no-recursion): the parser limits depth
    std::vector<value> items;
    if (each.is_array()) {
      for (const simdjson::dom::element item : simdjson::dom::array(each))
        items.push_back(add(item));
      return keep(kind::list, out_.containers_, container{std::move(items)});
    }
    if (each.is_object()) {
      for (const auto [key, item] : simdjson::dom::object(each)) {
        items.push_back(keep(kind::text, out_.texts_, key));
        items.push_back(add(item));
      }
      return keep(kind::dictionary, out_.containers_, container{std::move(items)});
    }
    if (each.is_string()) return keep(kind::text, out_.texts_, std::string_view(each));
    if (each.is_bool()) return {kind::integer, bool(each) ? 1 : 0};
    if (each.is_int64()) return keep(kind::wide_integer, out_.wide_integers_, std::int64_t(each));
    if (each.is_uint64()) {
      return keep(kind::wide_integer, out_.wide_integers_,
                  static_cast<std::int64_t>(std::uint64_t(each)));
    }
    return each.is_double() ? keep(kind::real, out_.reals_, double(each)) : value();
  }

 private:
  template <class Item>
  static value keep(kind is, std::vector<Item>& table, Item item) {
    table.push_back(std::move(item));
    return {is, std::ssize(table) - 1};
  }

  plain_data& out_;
};

plain_data plain_data::from_json(std::string_view text) {
  const auto parser = std::make_shared<simdjson::dom::parser>();
  simdjson::dom::element root;
  auto code = parser->allocate(text.size(), trace_limits::nesting);
  if (code == simdjson::SUCCESS) code = parser->parse(text.data(), text.size()).get(root);
  if (code == simdjson::MEMALLOC) throw std::bad_alloc();
  if (code == simdjson::DEPTH_ERROR) {
    throw bad_trace(
        fmt::format("the JSON is nested deeper than the limit of {}", trace_limits::nesting));
  }
  if (code != simdjson::SUCCESS) {
    throw bad_trace(fmt::format("the snapshot's JSON is malformed or cut short: {}",
                                simdjson::error_message(code)));
  }
  plain_data made;
  made.root_ = json_walk(made).add(root);
  made.text_owner_ = parser;
  return made;
}

std::optional<double> plain_data::real(value of) const {
  if (of.is() != kind::real) return std::nullopt;
  return reals_[of.index()];
}

std::optional<std::span<const plain_data::value>> plain_data::list(value of) const {
  if (of.is() != kind::list) return std::nullopt;
  return containers_[of.index()].items;
}

std::optional<std::string_view> plain_data::text(value of) const {
  if (of.is() != kind::text) return std::nullopt;
  return texts_[of.index()];
}

std::optional<std::int64_t> plain_data::integer(value of) const {
  if (of.is() == kind::integer) return of.payload();
  if (of.is() == kind::wide_integer) return wide_integers_[of.index()];
  return std::nullopt;
}

plain_data::value plain_data::member(value dictionary, std::string_view key) const {
  if (dictionary.is() != kind::dictionary) return {};
  const auto& items = containers_[dictionary.index()].items;
  if (items.size() > 2 * trace_limits::pickle_keys) {
    throw bad_trace(fmt::format("a dictionary in the pickle has more keys than the limit of {}",
                                trace_limits::pickle_keys));
  }
  for (std::size_t i = items.size(); i != 0; i -= 2) {  // a later key wins
    if (text(items[i - 2]) == key) return items[i - 1];
  }
  return {};
}

}  // namespace weir::detail
