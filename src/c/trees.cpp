#include <variant>

#include <weir/poseidon.hpp>

#include "c/boundary.hpp"
#include "c/hasher.hpp"

namespace c = weir::detail::c;
using weir::poseidon::column_tree_builder;
using weir::poseidon::tree_builder;

struct weir_tree_builder {
  std::variant<tree_builder, column_tree_builder> builder;
};

namespace {

weir::poseidon::row_sink sink_from(const weir_tree_options& given) {
  if (given.sink == nullptr) return nullptr;
  return [sink = given.sink, user = given.user](const weir::poseidon::row_part& part) {
    if (const int code = sink(user, part.row, part.first, c::to_c(part.nodes)); code != 0) {
      throw weir::error("the row sink failed with " + std::to_string(code));
    }
  };
}

}  // namespace

weir_status weir_hasher_create(weir_device* device, weir_hasher** created) {
  return c::produce(created,
                    [&] { return new weir_hasher{weir::poseidon::hasher(c::device_of(device))}; });
}

void weir_hasher_destroy(weir_hasher* hasher) {
  delete hasher;
}

weir_status weir_tree_workspace_bytes(const weir_tree_options* options, size_t* bytes) {
  return c::produce(bytes, [&] {
    const weir_tree_options given = c::read_options(options);
    return tree_builder::workspace_bytes({given.leaves, given.batch});
  });
}

weir_status weir_tree_builder_create(const weir_hasher* hasher, const weir_tree_options* options,
                                     weir_span workspace, weir_stream* on,
                                     weir_tree_builder** created) {
  return c::produce(created, [&] {
    using either = decltype(weir_tree_builder::builder);
    const weir_tree_options given = c::read_options(options);
    const weir::poseidon::hasher& kernels = c::given(hasher, "the hasher").hasher;
    const weir::poseidon::tree_shape shape{given.leaves, given.batch};
    if (given.layers == 0) {
      return new weir_tree_builder{either(std::in_place_type<tree_builder>, kernels, shape,
                                          c::from_c(workspace), c::stream_of(on),
                                          sink_from(given))};
    }
    return new weir_tree_builder{either(std::in_place_type<column_tree_builder>, kernels,
                                        given.layers, shape, c::from_c(workspace), c::stream_of(on),
                                        sink_from(given))};
  });
}

void weir_tree_builder_destroy(weir_tree_builder* builder) {
  delete builder;
}

weir_status weir_tree_builder_add(weir_tree_builder* builder, weir_span nodes, size_t count) {
  return c::attempt([&] {
    std::visit([&](auto& each) { each.add(c::from_c(nodes), count); },
               c::given(builder, "the builder").builder);
  });
}

weir_status weir_tree_builder_add_sums(weir_tree_builder* builder, weir_span data, weir_span keys,
                                       size_t count) {
  return c::attempt([&] {
    auto* const plain = std::get_if<tree_builder>(&c::given(builder, "the builder").builder);
    if (plain == nullptr) throw weir::invalid_argument("a tree of columns takes no sums");
    plain->add_sums(c::from_c(data), c::from_c(keys), count);
  });
}

weir_status weir_tree_builder_root(const weir_tree_builder* builder, uint8_t* root) {
  return c::attempt([&] {
    uint8_t* const place = &c::given(root, "the place for the root");
    const weir::poseidon::node found = std::visit([](const auto& each) { return each.root(); },
                                                  c::given(builder, "the builder").builder);
    std::copy(found.begin(), found.end(), place);
  });
}
