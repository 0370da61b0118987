#include "core/model/sealed_json.hpp"

#include <fmt/format.h>

#include <bit>

#include "core/base/if_finite.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/devices.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

int newest_format(std::string_view kind) { return kind == "model" ? 2 : 1; }

/// How deeply brackets nest, outside strings. The parser can be asked to watch that, but it then
/// takes quadratic time over a long list.
int depth_of(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      at += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      deepest = std::max(deepest, ++depth);
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return deepest;
}

std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = text.size();
  for (const unsigned char byte : text) hash = mixed(hash + byte);
  return hash;
}

/// Of the values, so that it survives reformatting, and a new order of keys.
std::uint64_t hash_of(const Json& value) {
  if (value.is_number()) return mixed(std::bit_cast<std::uint64_t>(value.get<double>() + 0.0));
  if (value.is_string()) return hash_text(value.get_ref<const std::string&>());
  if (value.is_boolean()) return value.get<bool>() ? 2 : 1;
  std::uint64_t hash = 3;
  if (value.is_object()) {
    for (const auto& [key, item] : value.items())
      hash += mixed(hash_text(key) ^ mixed(hash_of(item)));
  } else if (value.is_array()) {
    for (const Json& item : value) hash = mixed(hash + hash_of(item));
  }
  return hash;
}

std::string checksum(const Json& json) { return fmt::format("{:016x}", hash_of(json)); }

template <class Enum>
Enum named(const Json& name, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name.get<std::string>());
  if (found == names.end()) throw InputError(fmt::format("{} is unknown", name.dump()));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string sealed(std::string_view kind, const Json& contents) {
  Json json{{"talweg", kind}, {"format", newest_format(kind)}, {"written_by", version()}};
  json.update(contents);
  // Read back, so that the checksum is of what a reader will see.
  std::string text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  json = Json::parse(text);
  constexpr std::size_t kMaxIndented = 200'000;
  if (text.size() > kMaxIndented)
    return text.insert(text.size() - 1, fmt::format(R"(,"checksum":"{}")", checksum(json))) + "\n";
  json["checksum"] = checksum(json);
  return json.dump(1) + "\n";
}

Json unsealed(std::string_view kind, std::string_view text, const std::string& name) {
  constexpr int kMostDepth = 16;
  Json json = depth_of(text) > kMostDepth ? Json() : Json::parse(text, nullptr, false);
  if (json.is_discarded() && text.substr(0, 40).find("\"talweg\"") != std::string_view::npos) {
    throw InputError(
        fmt::format("{} is damaged: it is cut short, or is no longer valid JSON", name));
  }
  if (!json.is_object() || json["talweg"] != kind)
    throw InputError(fmt::format("{} is not a talweg {}", name, kind));
  if (json["format"].is_number() && json["format"] > newest_format(kind)) {
    throw InputError(
        fmt::format("{} has format {}, which is newer than this talweg's {}; upgrade talweg", name,
                    json["format"].dump(), newest_format(kind)));
  }
  const Json written = json["checksum"];
  json.erase("checksum");
  if (written != checksum(json))
    throw InputError(fmt::format("{} is damaged: its checksum does not match its contents", name));
  return json;
}

Json limits_to_json(const FitOptions& options) {
  Json json{{"penalty_factors", Json::array()},
            {"bounds", Json::array()},
            {"nonnegative", options.nonnegative}};
  for (const auto& [term, factor] : options.penalty_factors)
    json["penalty_factors"].push_back({{"term", term}, {"factor", factor}});
  for (const auto& [term, lower, upper] : options.bounds)
    json["bounds"].push_back({{"term", term},
                              {"lower", or_null(if_finite(lower))},
                              {"upper", or_null(if_finite(upper))}});
  return json;
}

Json options_to_json(const FitOptions& options) {
  const PlainOptions& plain = options.plain;
  Json json{
      {"loss", name_of(options.loss)},
      {"huber_delta", or_null(options.huber_delta)},
      {"lambda", options.lambda},
      {"p", options.p},
      {"l1_ratio", options.l1_ratio},
      {"standardize", options.standardize},
      {"reduction", options.reduction == Reduction::mean ? "mean" : "sum"},
      {"method", options.method == Method::plain ? "plain" : "auto"},
      {"tol", options.tol},
      {"steps", or_null(options.steps)},
      {"seed", options.seed},
      {"step", or_null(plain.step)},
      {"start", plain.start},
      {"random_start", plain.random_start},
      {"gradient", std::array{"auto", "rows", "gram"}.at(static_cast<std::size_t>(plain.gradient))},
      {"fast_forward", plain.fast_forward},
      {"stop_gradient", or_null(plain.stop_gradient)},
      {"stop_change", or_null(plain.stop_change)}};
  for (const ShapeOption& shape : shape_options()) json[shape.name] = or_null(options.*shape.value);
  json.update(limits_to_json(options));
  return json;
}

FitOptions options_from_json(const Json& json) {
  FitOptions options{
      .loss = loss_named(json.at("loss").get<std::string>()),
      .huber_delta = optional_of<double>(json.at("huber_delta")),
      .lambda = json.at("lambda"),
      .p = json.at("p"),
      .l1_ratio = json.at("l1_ratio"),
      .standardize = json.at("standardize"),
      .reduction = named<Reduction>(json.at("reduction"), {"mean", "sum"}),
      .method = named<Method>(json.at("method"), {"auto", "plain"}),
      .tol = json.at("tol"),
      .steps = optional_of<Index>(json.at("steps")),
      .seed = json.at("seed"),
      .plain = {.step = optional_of<double>(json.at("step")),
                .start = json.at("start"),
                .random_start = json.at("random_start"),
                .gradient = named<GradientSource>(json.at("gradient"), {"auto", "rows", "gram"}),
                .fast_forward = json.at("fast_forward"),
                .stop_gradient = optional_of<double>(json.at("stop_gradient")),
                .stop_change = optional_of<double>(json.at("stop_change"))}};
  for (const ShapeOption& shape : shape_options())
    options.*shape.value = optional_of<double>(json.value(shape.name, Json()));
  for (const Json& entry : json.value("penalty_factors", Json::array()))
    options.penalty_factors.push_back({entry.at("term"), entry.at("factor")});
  for (const Json& entry : json.value("bounds", Json::array())) {
    options.bounds.push_back({entry.at("term"),
                              optional_of<double>(entry.at("lower")).value_or(-HUGE_VAL),
                              optional_of<double>(entry.at("upper")).value_or(HUGE_VAL)});
  }
  options.nonnegative = json.value("nonnegative", false);
  return options;
}

}  // namespace talweg
