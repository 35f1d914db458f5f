// A lambda that a virtual method can take. It is two pointers, where std::function would cost a
// single row an allocation. It must not outlive the lambda.
#pragma once

namespace kforward {

template <class... Arguments>
class FunctionRef {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* own, Arguments... arguments) {
          (*static_cast<const Function*>(own))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_;
  void (*call_)(const void*, Arguments...);
};

}  // namespace kforward
