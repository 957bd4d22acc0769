// Runs the built programs as a user would.
#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace weir::test {

struct outcome {
  int status;
  std::string out;
  std::string err;

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(out); }
};

inline outcome shell(const std::string& command) {
  const temporary_file out;
  const temporary_file err;
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const int status = std::system((command + " >" + out.path() + " 2>" + err.path()).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(out.path()),
          read_file(err.path())};
}

inline outcome weir(const std::string& arguments) {
  return shell("'" WEIR_COMMAND "' " + arguments);
}

inline void expect_one_line(const outcome& got, int status, const std::string& cause) {
  EXPECT_EQ(got.status, status);
  EXPECT_EQ(got.out, "");
  EXPECT_THAT(got.err, HasSubstr(cause));
  EXPECT_EQ(got.err.find('\n'), got.err.size() - 1) << got.err;
}

}  // namespace weir::test
