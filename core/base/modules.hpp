#pragma once

#include <filesystem>
#include <string_view>

namespace talweg {

/// Where the module of this name lies if it was built: beside the library.
std::filesystem::path module_file(std::string_view name);

/// A part of talweg that is loaded at run time, and never unloaded. Throws BackendError.
class Module {
 public:
  /// `libraries` names what it links. With `global`, their plug-ins can see their symbols.
  Module(const std::filesystem::path& file, std::string_view libraries, bool global = false);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace talweg
