#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <optional>

#include "dryrun/call.h"
#include "dryrun/image.h"

namespace dryrun {
namespace {

// Words and single punctuation marks, without comments or strings. A dot starts a new word.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  std::string_view next() {
    while (skip("//", "\n") || skip("/*", "*/") || skip("\"", "\"") || skip_space()) {
    }
    std::size_t size = std::min<std::size_t>(1, rest_.size());
    if (size && (in_word(rest_[0]) || rest_[0] == '.')) {
      while (size < rest_.size() && in_word(rest_[size])) ++size;
    }
    const std::string_view word = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return word;
  }

  std::string_view peek() const { return Words(*this).next(); }

  std::string_view expect() {
    const std::string_view word = next();
    require(!word.empty(), CUDA_ERROR_INVALID_PTX);
    return word;
  }

 private:
  static bool in_word(unsigned char c) { return std::isalnum(c) || c == '_' || c == '$'; }

  bool skip(std::string_view open, std::string_view close) {
    if (!rest_.starts_with(open)) return false;
    const std::size_t end = rest_.find(close, open.size());
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + close.size());
    return true;
  }

  bool skip_space() {
    if (rest_.empty() || !std::isspace(static_cast<unsigned char>(rest_[0]))) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view rest_;
};

unsigned number(std::string_view word) {
  return static_cast<unsigned>(std::strtoul(std::string(word).c_str(), nullptr, 0));
}

Dim3 read_dims(Words& words) {
  Dim3 dims{number(words.expect()), 1, 1};
  for (std::size_t i = 1; i < dims.size() && words.peek() == ","; ++i) {
    words.next();
    dims.at(i) = number(words.expect());
  }
  return dims;
}

// Nothing for a declaration.
std::optional<KernelInfo> read_entry(Words& words) {
  KernelInfo kernel;
  auto& sizes = kernel.param_sizes;
  for (auto word = words.expect(); word != "{"; word = words.expect()) {
    if (word == ";") return std::nullopt;
    if (word == ".pragma") {
      while (words.expect() != ";") {
      }
    } else if (word == ".param") {
      sizes.push_back(0);
    } else if (word == ".reqntid") {
      kernel.required_block = read_dims(words);
    } else if (word == ".reqnctapercluster") {
      kernel.required_cluster = read_dims(words);
    } else if (word == ".blocksareclusters") {
      kernel.grid_counts_clusters = true;
    } else if (word == ".maxntid") {
      const Dim3 dims = read_dims(words);
      kernel.max_threads = dims[0] * dims[1] * dims[2];
    } else if (!sizes.empty() && word == "[") {
      sizes.back() *= number(words.expect());
    } else if (!sizes.empty() && !sizes.back() && word.size() > 2 && word[0] == '.') {
      sizes.back() = number(word.substr(2)) / 8;  // .u32, .b8 and the like; else it stays 0
    }
  }
  require(std::ranges::count(sizes, 0) == 0, CUDA_ERROR_INVALID_PTX);
  return kernel;
}

}  // namespace

Image read_ptx(std::string_view text, int architecture) {
  Words words(text);
  require(words.next() == ".version", CUDA_ERROR_INVALID_IMAGE);
  Image image(text);
  for (auto word = words.next(); !word.empty(); word = words.next()) {
    if (word == ".target") {
      const std::string_view target = words.expect();
      require(target.starts_with("sm_"), CUDA_ERROR_INVALID_PTX);
      const auto wanted = static_cast<int>(number(target.substr(3)));
      require(target.ends_with('a') ? wanted == architecture : wanted <= architecture,
              CUDA_ERROR_INVALID_PTX);
    } else if (word == ".entry") {
      const std::string name(words.expect());
      if (auto kernel = read_entry(words)) image.kernels[name] = std::move(*kernel);
    }
  }
  return image;
}

}  // namespace dryrun
