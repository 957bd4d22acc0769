#include "lotus.hpp"

#include <cstdio>
#include <cstdlib>

#include <openssl/evp.h>
#include <nlohmann/json.hpp>

#include <weir/error.hpp>

namespace weir::cli {
namespace {

std::string value_or_nothing(const std::string& name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
  const char* const value = std::getenv(("EXTSEAL_PC2_" + name).c_str());
  return value != nullptr ? value : "";
}

}  // namespace

std::string lotus_variable(const std::string& name) {
  std::string value = value_or_nothing(name);
  if (value.empty()) {
    throw invalid_argument("--lotus needs EXTSEAL_PC2_" + name + ", which a Lotus worker sets");
  }
  return value;
}

std::optional<poseidon::node> lotus_comm_d() {
  const std::string encoded = value_or_nothing("PC1OUT");
  if (encoded.empty()) return std::nullopt;
  std::string text(encoded.size() + 3, '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(encoded.data()),
                  static_cast<int>(encoded.size()));
  try {
    return nlohmann::json::parse(text.c_str()).at("comm_d").get<poseidon::node>();
  } catch (const nlohmann::json::exception&) {
    std::fputs("weir: EXTSEAL_PC2_PC1OUT has no comm_d, so tree-d is not checked against it\n",
               stderr);
    return std::nullopt;
  }
}

}  // namespace weir::cli
