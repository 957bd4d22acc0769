#include "conformance/suite.hpp"

namespace weir::test {

INSTANTIATE_TEST_SUITE_P(on, conformance, testing::ValuesIn(backends), [](const auto& info) {
  std::string name(info.param);
  std::replace(name.begin(), name.end(), ':', '_');
  return name;
});

}  // namespace weir::test
