#include "signature/ir_limits.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <vector>

#include "signature/readers.h"

namespace kernlaunch {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr int kDeepestNesting = 256;
constexpr std::size_t kLongestChain = 10'000;

// A metadata node, a named type or a global.
struct Definition {
  std::string_view name;
  std::vector<std::size_t> uses{};
  std::size_t next_use = 0;
  std::size_t chain = 0;  // the longest that starts here, or 0 until it is visited
  bool finished = false;
};

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || std::string_view("-$._\\").find(c) != npos;
}

bool is_sigil(char c) { return c == '!' || c == '%' || c == '@'; }

// Takes a word, a string, a name with its sigil, or one mark off the text. Empty at its end.
std::string_view take_token(std::string_view& text) {
  const auto drop = [&](std::size_t size) { text.remove_prefix(std::min(size, text.size())); };
  for (drop(text.find_first_not_of(" \t\r\n")); text.starts_with(';');
       drop(text.find_first_not_of(" \t\r\n"))) {
    drop(text.find_first_of("\r\n"));
  }
  if (text.empty()) return {};
  std::size_t end = is_sigil(text[0]) ? 1 : 0;
  if (end < text.size() && text[end] == '"') {
    end = std::min(text.find('"', end + 1), text.size() - 1) + 1;
  } else {
    while (end < text.size() && in_word(text[end])) ++end;
  }
  const std::string_view token = text.substr(0, std::max<std::size_t>(end, 1));
  drop(token.size());
  return token;
}

// Checks the nesting on the way.
std::vector<Definition> read_definitions(std::string_view whole) {
  std::vector<Definition> all;
  std::unordered_map<std::string_view, std::size_t> indexes;
  const auto index_of = [&](std::string_view name) {
    const auto [entry, is_new] = indexes.emplace(name, all.size());
    if (is_new) all.push_back({name});
    return entry->second;
  };
  std::size_t current = npos;
  int depth = 0;
  int prefixes = 0;  // in a row. LLVM recurses on these as it does on brackets.
  std::string_view text = whole;
  for (auto token = take_token(text); !token.empty(); token = take_token(text)) {
    const char c = token[0];
    depth += (c == '(' || c == '[' || c == '{' || c == '<') -
             (c == ')' || c == ']' || c == '}' || c == '>');
    prefixes = token == "no_cfi" || token == "dso_local_equivalent" ? prefixes + 1 : 0;
    if (depth + prefixes > kDeepestNesting) {
      reject("LLVM IR line ",
             std::ranges::count(whole.substr(0, whole.size() - text.size()), '\n') + 1,
             ": brackets nest more than ", kDeepestNesting, " deep");
    }
    if (token == "define" || token == "declare") current = npos;
    if (!is_sigil(c) || token.size() == 1) continue;
    if (std::string_view rest = text; depth == 0 && take_token(rest) == "=") {
      current = index_of(token);
    } else if (current != npos) {
      const std::size_t used = index_of(token);
      all[current].uses.push_back(used);
    }
  }
  return all;
}

}  // namespace

// A depth-first search. A use that closes a cycle adds nothing to a chain.
void check_ir_limits(std::string_view text) {
  std::vector<Definition> all = read_definitions(text);
  std::vector<Definition*> path;
  for (Definition& root : all) {
    if (!root.chain) path.push_back(&root);
    while (!path.empty()) {
      Definition& top = *path.back();
      top.chain = std::max<std::size_t>(top.chain, 1);
      if (top.chain > kLongestChain) {
        reject("LLVM IR: ", excerpt(top.name), " starts a chain of more than ", kLongestChain,
               " definitions, each naming the next");
      }
      if (top.next_use == top.uses.size()) {
        top.finished = true;
        path.pop_back();
      } else if (Definition& used = all[top.uses[top.next_use]]; !used.chain) {
        path.push_back(&used);
      } else {
        if (used.finished) top.chain = std::max(top.chain, used.chain + 1);
        ++top.next_use;
      }
    }
  }
}

}  // namespace kernlaunch
