// The errors of the core. Requests that are wrong in themselves throw std::invalid_argument.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace kforward {

// A stretch of a message. Parameters are kept apart from the text, so that a front end can word
// them in its own terms.
struct MessagePart {
  MessagePart(const char* plain) : text(plain) {}
  MessagePart(const char* name, const char* word) : text(word), parameter(name) {}

  std::string text;  // For a parameter, its value.
  std::string parameter;
};

// Rounding has made a result meaningless.
struct NumericalError : std::runtime_error {
  explicit NumericalError(const char* message)
      : NumericalError(std::vector<MessagePart>{message}) {}
  explicit NumericalError(std::vector<MessagePart> message)
      : std::runtime_error("A numerical failure."), parts(std::move(message)) {}

  std::vector<MessagePart> parts;
};

// A saved state whose parts do not fit together. Its text is the reason alone.
struct DamageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

}  // namespace kforward
