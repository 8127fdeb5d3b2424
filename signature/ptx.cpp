// PTX: the header of each .entry is parsed, and everything in braces is skipped.
#include <algorithm>
#include <bit>
#include <charconv>
#include <tuple>

#include "signature/readers.h"

namespace kernlaunch {
namespace {

constexpr auto npos = std::string_view::npos;

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  // A directive, a word, a string or one mark. Empty at the end of the text.
  std::string_view peek() {
    skip_blanks();
    std::size_t end = std::min(at_ + 1, text_.size());
    if (at_ == text_.size()) return {};
    if (text_[at_] == '"') {
      end = end_of_string(at_);
    } else if (text_[at_] == '.' || in_word(text_[at_])) {
      while (end < text_.size() && in_word(text_[end])) ++end;
    }
    return text_.substr(at_, end - at_);
  }

  std::string_view next() {
    const std::string_view token = peek();
    at_ += token.size();
    return token;
  }

  bool accept(std::string_view token) { return peek() == token && (next(), true); }

  void expect(std::string_view token) {
    if (!accept(token)) fail_expecting(concat("'", token, "'"));
  }

  std::uint32_t number() {
    std::string_view digits = peek();
    if (digits.ends_with('U')) digits.remove_suffix(1);
    int base = digits.starts_with('0') ? 8 : 10;
    if (digits.size() > 2 && base == 8 && std::string_view("xXbB").find(digits[1]) != npos) {
      base = (digits[1] | 0x20) == 'x' ? 16 : 2;
      digits.remove_prefix(2);
    }
    std::uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc() || end != digits.data() + digits.size()) fail_expecting("a number");
    next();
    return value;
  }

  // After an opening brace: moves past the one that closes it. Most of a file goes through here.
  void skip_block() {
    const std::size_t opened = at_;
    for (std::size_t depth = 1; depth > 0;) {
      if (at_ >= text_.size()) fail_at(opened, "this '{' is never closed. Is the file truncated?");
      const char c = text_[at_];
      if (c == '"') {
        at_ = end_of_string(at_);
      } else if (c != '/' || !skip_comment()) {
        depth += (c == '{') - (c == '}');
        ++at_;
      }
    }
  }

  [[noreturn]] void fail(const std::string& message) const { fail_at(at_, message); }

  [[noreturn]] void fail_expecting(const std::string& wanted) {
    const std::string_view found = peek();
    fail(concat("expected ", wanted, ", and found ",
                found.empty() ? "the end of the file" : "'" + excerpt(found) + "'"));
  }

 private:
  static bool in_word(char c) {
    return static_cast<unsigned>((c | 0x20) - 'a') < 26 || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || c == '%';
  }

  void skip_blanks() {
    while (at_ < text_.size()) {
      if (text_[at_] == ' ' || (text_[at_] >= '\t' && text_[at_] <= '\r')) {
        ++at_;
      } else if (text_[at_] != '/' || !skip_comment()) {
        return;
      }
    }
  }

  bool skip_comment() {
    const std::string_view rest = text_.substr(at_);
    if (rest.starts_with("//")) {
      while (at_ < text_.size() && text_[at_] != '\n' && text_[at_] != '\r') ++at_;
    } else if (rest.starts_with("/*")) {
      const std::size_t end = rest.find("*/", 2);
      if (end == npos) fail("this comment is never closed");
      at_ += end + 2;
    } else {
      return false;
    }
    return true;
  }

  // Paths in .file directives may end in a backslash, so a quote at the end of a line always
  // closes.
  std::size_t end_of_string(std::size_t start) const {
    for (std::size_t at = start + 1; at < text_.size() && text_[at] != '\n'; ++at) {
      if (text_[at] == '"') return at + 1;
      const std::string_view escaped = text_.substr(at + 1, 2);
      if (text_[at] == '\\' && escaped != "\"\n" && escaped != "\"\r") ++at;
    }
    fail_at(start, "this string is never closed");
  }

  [[noreturn]] void fail_at(std::size_t at, const std::string& message) const {
    reject("PTX line ", std::ranges::count(text_.substr(0, at), '\n') + 1, ": ", message);
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

// Compilers write every C integer as unsigned, and newer ones write floats as bits. So only these
// few types say more than a width.
std::optional<Param> scalar_type(std::string_view type) {
  static constexpr std::tuple<std::string_view, Kind, std::uint32_t> kTypes[] = {
      {".u64", Kind::IntegerOrPointer, 8},
      {".u32", Kind::Integer, 4},
      {".u16", Kind::Integer, 2},
      {".u8", Kind::Integer, 1},
      {".s64", Kind::Int64, 8},
      {".s32", Kind::Int32, 4},
      {".s16", Kind::Int16, 2},
      {".s8", Kind::Int8, 1},
      {".f64", Kind::Float64, 8},
      {".f32", Kind::Float32, 4},
      {".f16", Kind::Float16, 2},
      {".b128", Kind::Unknown, 16},
      {".b64", Kind::Unknown, 8},
      {".b32", Kind::Unknown, 4},
      {".b16", Kind::Unknown, 2},
      {".b8", Kind::Unknown, 1},
      {".f16x2", Kind::Struct, 4},
  };
  for (const auto& [name, kind, size] : kTypes) {
    if (name == type) return Param{kind, size, size};
  }
  return std::nullopt;
}

Param read_param(Lexer& lexer) {
  lexer.expect(".param");
  std::optional<Param> param;
  std::uint32_t align = 1;
  bool is_pointer = false;
  while (lexer.peek().starts_with('.')) {
    if (lexer.accept(".align")) {
      const std::uint32_t stated = lexer.number();
      if (!std::has_single_bit(stated)) lexer.fail("an alignment must be a power of two");
      if (!is_pointer) align = stated;  // After .ptr, it is that of what is pointed to.
    } else if (lexer.accept(".ptr")) {
      is_pointer = true;
    } else if (is_pointer && (lexer.accept(".global") || lexer.accept(".const") ||
                              lexer.accept(".shared") || lexer.accept(".local"))) {
      continue;
    } else if (const auto type = scalar_type(lexer.peek()); type && !param) {
      param = type;
      lexer.next();
    } else {
      lexer.fail_expecting("a parameter type that a host can pass");
    }
  }
  if (!param) lexer.fail_expecting("a parameter's type");
  if (is_pointer && param->size == 8) param->kind = Kind::Pointer;
  param->align = std::max(align, param->size);

  if (lexer.peek() == "," || lexer.peek() == ")") lexer.fail_expecting("a parameter's name");
  lexer.next();
  while (lexer.accept("[")) {
    const std::uint64_t size = std::uint64_t{param->size} * lexer.number();
    param->size = std::min<std::uint64_t>(size, ~std::uint32_t{0});
    param->kind = Kind::Unknown;
    lexer.expect("]");
  }
  return *param;
}

Dim3 read_dims(Lexer& lexer) {
  Dim3 dims{lexer.number(), 1, 1};
  for (std::size_t axis = 1; axis < dims.size() && lexer.accept(","); ++axis)
    dims[axis] = lexer.number();
  return dims;
}

// False for a declaration, which has no body.
bool read_directives(Lexer& lexer, Bounds& bounds) {
  while (!lexer.accept("{")) {
    if (lexer.accept(";")) return false;
    if (!lexer.peek().starts_with('.')) lexer.fail_expecting("a directive or the kernel's body");
    const std::string_view directive = lexer.next();
    if (directive == ".maxntid") {
      bounds.max_threads = std::min<std::uint64_t>(volume(read_dims(lexer)), ~std::uint32_t{0});
    } else if (directive == ".reqntid") {
      bounds.required_block = read_dims(lexer);
    } else if (directive == ".reqnctapercluster") {
      bounds.required_cluster = read_dims(lexer);
    } else if (directive == ".maxclusterrank") {
      bounds.max_cluster_blocks = lexer.number();
    } else if (directive == ".explicitcluster") {
      bounds.needs_cluster = true;
    } else if (directive == ".blocksareclusters") {
      bounds.grid_counts_clusters = true;
    } else if (directive == ".pragma") {
      while (lexer.peek().starts_with('"') || lexer.peek() == ",") lexer.next();
      lexer.expect(";");
    } else if (const auto operand = lexer.peek();
               !operand.empty() && operand[0] >= '0' && operand[0] <= '9') {
      read_dims(lexer);  // A hint to the assembler, such as .maxnreg.
    }
  }
  return true;
}

void read_entry(Lexer& lexer, Kernels& kernels) {
  if (lexer.peek().empty() || lexer.peek() == "(") lexer.fail_expecting("a kernel's name");
  const std::string_view name = lexer.next();
  Signature signature;
  if (lexer.accept("(") && !lexer.accept(")")) {
    do {
      signature.params.push_back(read_param(lexer));
    } while (signature.params.size() <= kMaxParamBytes && lexer.accept(","));
    lexer.expect(")");
  }
  if (!read_directives(lexer, signature.bounds)) return;
  if (const std::string fault = fault_in(name, signature); !fault.empty()) lexer.fail(fault);
  if (!kernels.emplace(name, std::move(signature)).second) {
    lexer.fail(concat("'", excerpt(name), "' is defined twice"));
  }
  lexer.skip_block();
}

}  // namespace

Kernels read_ptx(std::string_view text) {
  Lexer lexer(text);
  lexer.expect(".version");
  Kernels kernels;
  bool has_target = false;
  bool unfinished = false;  // a declaration has begun, and has not reached its ';' or its body
  for (auto token = lexer.next(); !token.empty(); token = lexer.next()) {
    if (token == ".entry") {
      read_entry(lexer, kernels);
    } else if (token == "{") {
      lexer.skip_block();
    } else if (token == "}") {
      lexer.fail("this '}' closes nothing");
    } else if (token == ".target") {
      has_target = !lexer.next().empty();
    } else if (token == ".address_size" && lexer.number() != 64) {
      lexer.fail("only 64-bit addresses can be launched");
    }
    if (token == ".entry" || token == "{" || token == ";") {
      unfinished = false;
    } else if (token == ".visible" || token == ".weak" || token == ".extern" || token == ".func" ||
               token == ".global" || token == ".const" || token == ".section") {
      unfinished = true;
    }
  }
  if (unfinished) lexer.fail("the file ends inside a declaration. Is it truncated?");
  if (!has_target) lexer.fail("there is no .target directive");
  return kernels;
}

}  // namespace kernlaunch
