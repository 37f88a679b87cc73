#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/geodesic_case.hpp"
#include "io/hdf5/stored_result.hpp"
#include "io/tables/distributions.hpp"
#include "io/tables/geodesic_families.hpp"

namespace fisherflow {
namespace {

constexpr double max_p = 50.0;
constexpr double max_alpha = 20.0;

enum class PathKind { fisher_rao, alpha, lp, deformed };

TabulatedDensity read_stored(const Value& table, const Names& names,
                             const std::filesystem::path& folder) {
  const Value* time = table.find("time");
  if (table.find("file") == nullptr || table.items.size() != (time != nullptr ? 2U : 1U))
    table.reject_for("{ file = \"RESULT.h5\" }, perhaps with a time");
  const auto when = time != nullptr ? std::optional(names.extended_number(*time)) : std::nullopt;
  const std::filesystem::path file = table.find("file")->file(folder);
  try {
    return read_stored_density(file, when);
  } catch (const InputError& error) {
    table.reject(error.what());
  }
}

class Reader {
 public:
  explicit Reader(const CaseSource& source)
      : folder_(source.folder),
        section_(Section::required(source.root, "geodesic")),
        plain_names_(source.names),
        names_(source.names) {}

  GeodesicCase read() {
    read_kind();
    const std::size_t intervals = names_.count(section_.get("outputs"), 1, max_output_times);
    for (std::size_t k = 0; k <= intervals; ++k)
      case_.times.push_back(static_cast<double>(k) / static_cast<double>(intervals));

    const std::string_view many = section_.one_of({"from", "points", "file"});
    const std::string_view end =
        section_.one_of({"to", "velocity", "score", "onto", "points", "file"});
    if (many.empty() || end.empty())
      section_.table().reject(
          "give 'from' with 'to', 'velocity', 'score' or 'onto'; or 'points'; or 'file'");
    case_.compares_all = many != "from";
    section_.allow({"columns"}, many == "file", "with 'file'");
    section_.allow({"onto_start"}, end == "onto", "with 'onto'");
    if (many == "file") read_file();
    std::vector<Value> given;
    if (many == "points") given = section_.get("points").one_or_many();
    if (many == "from") given = {section_.get("from")};
    if (end == "to") given.push_back(section_.get("to"));

    const bool has_family = !section_.one_of({"family", "density", "statistics"}).empty();
    section_.allow({"onto"}, has_family && kind_ != PathKind::lp,
                   "in a family, and not with kind = \"lp\"");
    section_.allow({"measures", "score"}, !has_family, "without a family");
    section_.allow({"coordinates", "discrete"}, section_.find("density") != nullptr,
                   "with 'density'");
    section_.allow({"nu"}, section_.find("family") != nullptr, "with family = \"student\"");
    if (section_.get("measures").truth()) case_.masses = Masses::measures;
    const auto is_density = [](const Value& value) {
      return value.kind == Value::Kind::table || value.as<std::string>() != nullptr;
    };
    if (!has_family && std::ranges::any_of(given, is_density)) {
      read_densities(given);
    } else {
      for (const Value& value : given) add_point(value);
      if (case_.points.empty() || case_.points.size() > max_compared_distributions) {
        section_.get(many).reject(
            fmt::format("there must be 1 to {} distributions", max_compared_distributions));
      }
      section_.allow({"variables"}, has_family && section_.find("family") == nullptr,
                     "with formulas");
      if (kind_ == PathKind::deformed)
        read_deformed(end);
      else if (has_family)
        read_family();
      check_points();
      if (end == "velocity" || end == "score") read_velocity(section_.get(end));
      if (end == "onto") read_sub_family(section_, plain_names_, case_);
    }
    return case_;
  }

 private:
  void read_kind() {
    kind_ = static_cast<PathKind>(
        section_.get("kind").choice({"fisher-rao", "alpha", "lp", "deformed"}));
    section_.allow({"alpha"}, kind_ == PathKind::alpha, "with kind = \"alpha\"");
    section_.allow({"p"}, kind_ == PathKind::lp, "with kind = \"lp\"");
    section_.allow({"q", "chi", "statistics"}, kind_ == PathKind::deformed,
                   "with kind = \"deformed\"");
    if (kind_ == PathKind::alpha) {
      case_.connection.alpha = names_.finite_number(section_.get("alpha"));
      if (std::abs(case_.connection.alpha) > max_alpha)
        section_.get("alpha").reject_for(fmt::format("a number from -{0} to {0}", max_alpha));
    } else if (kind_ == PathKind::lp) {
      const double p = names_.finite_number(section_.get("p"));
      if (p <= 1.0 || p > max_p)
        section_.get("p").reject_for(fmt::format("a number above 1, up to {}", max_p));
      case_.connection = Connection::lp(p);
    }
  }

  void read_variables() {
    const NamedRanges variables = define_variables(section_, section_.get("variables"), names_);
    case_.variables = variables.names;
    case_.supports = variables.ranges;
  }

  void read_file() {
    std::vector<std::string> columns;
    for (const Value& column : section_.get("columns").one_or_many())
      columns.push_back(column.text());
    if (columns.empty()) section_.get("columns").reject_for("at least one column");
    const CsvColumns csv(section_.get("file").file(folder_), columns);
    case_.points.resize(csv.rows());
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::vector<double> values = csv.numbers(column);
      for (std::size_t row = 0; row < values.size(); ++row) {
        if (std::isnan(values[row])) csv.reject(row, column, "is missing");
        case_.points[row].push_back(values[row]);
      }
    }
    for (std::size_t row = 0; row < csv.rows(); ++row) places_.push_back(csv.place(row));
  }

  void add_point(const Value& value) {
    if (value.kind == Value::Kind::table && !takes_mean_and_covariance(section_))
      value.reject_for("a list of numbers");
    case_.points.push_back(read_point(value, names_));
    places_.push_back(value.place());
  }

  void read_family() {
    if (section_.find("density") != nullptr) {
      read_variables();
      case_.family = read_typed_family(section_, names_, case_.supports);
      return;
    }
    case_.family = read_named_family(section_, names_, case_.points[0].size());
    if ((case_.connection.is_finsler || section_.find("onto") != nullptr) &&
        !case_.family->can_integrate()) {
      section_.get("family").reject(fmt::format(
          "an L^p metric or a projection takes at most {} variables", max_integrated_variables));
    }
  }

  void read_deformed(std::string_view end) {
    if (end != "to") section_.get(end).reject("a deformed family takes 'from' and 'to'");
    case_.deformation = read_deformation(section_, names_);
    read_variables();
    if (case_.supports.size() > 1) section_.get("variables").reject_for("one variable");
    for (const Value& statistic : section_.get("statistics").one_or_many())
      case_.statistics.push_back(names_.static_formula(statistic));
  }

  void check_points() {
    const bool is_positive = case_.connection.alpha < -1.0 || case_.connection.alpha >= 1.0;
    const std::size_t size = case_.deformation ? case_.statistics.size() : case_.points[0].size();
    for (std::size_t k = 0; k < case_.points.size(); ++k) {
      std::vector<double>& point = case_.points[k];
      std::string fault;
      if (case_.family)
        fault = check_member(*case_.family, point);
      else if (point.size() != size)
        fault = fmt::format("expected {} numbers, found {}", size, point.size());
      else if (!case_.deformation)
        fault = check_masses(point, case_.masses == Masses::probabilities, is_positive);
      if (!fault.empty()) throw InputError(fmt::format("{}: {}", places_[k], fault));
    }
  }

  void read_velocity(const Value& value) {
    const std::vector<double>& from = case_.points[0];
    std::vector<double>& velocity = case_.velocity = read_point(value, names_);
    if (velocity.size() != from.size())
      value.reject_for(fmt::format("a list of {} numbers", from.size()));
    if (case_.family) return;
    double size = 0.0;
    for (std::size_t n = 0; n < from.size(); ++n) {
      if (value.name == "score") velocity[n] *= from[n];
      if (from[n] == 0.0 && velocity[n] != 0.0)
        value.reject(fmt::format("entry {} must be 0, as that of the start is", n + 1));
      size += std::abs(velocity[n]);
    }
    if (case_.masses == Masses::measures) return;
    const double sum = std::reduce(velocity.begin(), velocity.end());
    if (value.name == "velocity" && std::abs(sum) > 1e-5 * size)
      value.reject(
          fmt::format("the entries sum to {:.6g}, not to 0, so the path leaves the simplex", sum));
    for (std::size_t n = 0; n < from.size(); ++n) velocity[n] -= sum * from[n];
  }

  void read_densities(const std::vector<Value>& given) {
    section_.allow({"velocity"}, false, "with lists of numbers; for a density, give its 'score'");
    read_variables();
    const auto is_stored = [](const Value& value) { return value.kind == Value::Kind::table; };
    for (const Value& value : given) {
      if (!is_stored(value)) {
        if (value.as<std::string>() == nullptr)
          value.reject_for("a formula or a result, as the others are");
        case_.densities.emplace_back(names_.static_formula(value));
        continue;
      }
      const std::size_t states =
          std::get<1>(case_.densities.emplace_back(read_stored(value, names_, folder_)))
              .axes.size();
      if (case_.densities.size() == 1 && std::ranges::all_of(given, is_stored) &&
          section_.find("variables") == nullptr) {
        case_.supports.resize(states);
        case_.variables = std::vector<std::string>{"x", "y", "z"};
        case_.variables.resize(states);
      }
      if (states != case_.supports.size())
        value.reject(fmt::format("this has {} states, and the other densities {}", states,
                                 case_.supports.size()));
    }
    if (const Value* score = section_.find("score")) case_.score = names_.static_formula(*score);
  }

  std::filesystem::path folder_;
  Section section_;
  const Names& plain_names_;
  Names names_;  ///< With the variables, once they are read.
  PathKind kind_ = PathKind::fisher_rao;
  std::vector<std::string> places_;  ///< Of the points.
  GeodesicCase case_;
};

}  // namespace

std::vector<KeyTable> geodesic_keys() {
  // clang-format off
  return {
  {"geodesic", "For geodesic, in a case without [model].", {
    {"kind", "text", R"("fisher-rao")", R"("fisher-rao", "alpha", "lp" or "deformed")"},
    {"alpha", "number", "", "-1 is the mixture connection, and 1 the exponential one"},
    {"p", "number", "", "of the L^p metric"},
    {"from", "distribution", "", R"(a list of masses or parameters, a density's formula, or { file = "RESULT.h5", time = 1 })"},
    {"to", "distribution", "", "the end, at time 1"},
    {"velocity", "list of numbers", "", "in place of the end: the rate of each mass or parameter"},
    {"score", "list of numbers, or formula", "", "in place of the end: the rate of the logarithm of each mass"},
    {"points", "list of distributions", "", "in place of from and to: gives the matrix of distances"},
    {"file", file_name, "", "likewise: a CSV file with a distribution in each row"},
    {"columns", "list of text", "", "of that file"},
    {"outputs", "count", "20", "equal intervals of time"},
    {"measures", "true or false", "false", "whether the masses need not sum to 1"},
    {"variables", "names, or table of ranges", R"(["x"])", "of formulas, as in { x = [0, inf] }"},
    {"family", "text", "", R"("normal", "multivariate-normal", "gamma", "beta", "dirichlet" or "student")"},
    {"nu", "number", "", "fixes Student's degrees of freedom"},
    {"density", "formula", "", "in place of a named family: any positive multiple of its density"},
    {"coordinates", "names, or table of ranges", "", "the parameters of that density"},
    {"discrete", "true or false", "false", "whether its variable is a whole number"},
    {"onto", "list of formulas", "", "in place of the end: the parameters on a sub-family, to project onto"},
    {"onto_start", "table of numbers", "", "names the sub-family's coordinates, and starts the search"},
    {"statistics", "list of formulas", "", "of a deformed family"},
    {"q", "number", "", "deforms it by chi = y^q"},
    {"chi", "formula", "", "in y, in place of q"}}},
  };
  // clang-format on
}

GeodesicCase read_geodesic_case(const Case& input) { return Reader(*input.source).read(); }

}  // namespace fisherflow
