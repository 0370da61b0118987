#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace talweg::python {

namespace nb = nanobind;

/// Options by name. Each is taken once, so that any left at the end is unknown.
class Options {
 public:
  explicit Options(const nb::dict& given) {
    entries_.reserve(kUsualCount);
    for (const auto [name, value] : given) add(name, nb::borrow(value));
  }

  void add_fields(nb::handle dataclass) {
    const auto fields = nb::cast<nb::dict>(dataclass.attr("__dataclass_fields__"));
    for (const auto [name, field] : fields) add(name, nb::getattr(dataclass, name));
  }

  /// Null if the option is absent or None. NumPy's scalars and arrays become Python's own.
  nb::object take(std::string_view name) {
    const auto entry = std::ranges::find(entries_, name, &Entry::name);
    if (entry == entries_.end()) return {};
    nb::object value = std::move(entry->value);
    std::iter_swap(entry, entries_.end() - 1);
    entries_.pop_back();
    if (value.is_none()) return {};
    const bool built_in = PyFloat_CheckExact(value.ptr()) || PyLong_Check(value.ptr()) ||
                          PyUnicode_Check(value.ptr());
    return !built_in && nb::hasattr(value, "tolist") ? value.attr("tolist")() : value;
  }

  /// Leaves `target` alone if the option is absent or None.
  template <class T>
  bool take(std::string_view name, T& target) {
    const nb::object value = take(name);
    if (value) convert(name, value, target);
    return value.is_valid();
  }

  template <class T>
  static void convert(std::string_view name, nb::handle value, T& target) {
    if (nb::try_cast(value, target)) return;
    throw nb::type_error((std::string(name) + " cannot be " + nb::repr(value).c_str()).c_str());
  }

  void require_all_taken() const {
    if (entries_.empty()) return;
    const std::string name(entries_[0].name);
    throw nb::type_error(
        ("there is no option '" + name + (name.starts_with("lambda") ? "'; it is alpha" : "'"))
            .c_str());
  }

 private:
  static constexpr std::size_t kUsualCount = 32;

  /// The name is borrowed from a dict that outlives the call.
  struct Entry {
    std::string_view name;
    nb::object value;
  };

  void add(nb::handle name, nb::object value) {
    Py_ssize_t size = 0;
    const char* letters = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
    if (letters == nullptr) throw nb::python_error();
    entries_.push_back({{letters, static_cast<std::size_t>(size)}, std::move(value)});
  }

  std::vector<Entry> entries_;
};

}  // namespace talweg::python
