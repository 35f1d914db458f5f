#include "kforward/stream/committee.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostInputHints = 24;
constexpr double kTargetLossMemory = 0.99;
constexpr double kLongLossMemory = 0.999;
constexpr double kClassLossMemory = 0.995;

Index input_hints(const History& history) {
  return std::min(kMostInputHints, history.design().inputs.width());
}

Index hint_width(const History& history) {
  return history.hint_count() + 1 + (history.design().serial ? 1 : 2) * input_hints(history);
}

double believed(const Ticket& ticket, double trust) {
  return trust == 1 ? ticket.label : ticket.mixed[0] + trust * (ticket.label - ticket.mixed[0]);
}

}  // namespace

Committee::Committee(const Settings& settings, Design design)
    : settings_(settings), history_(settings, std::move(design)), classes_(settings.classifier) {
  for (const Recipe& recipe : recipes_for(settings, history_)) seats_.push_back({recipe, 0, 0, {}});
  seat_members();
  if (settings.classifier) return;
  const Recipe recipe{0, static_cast<double>(hint_width(history_)), 0, 0.9995, 32, 30};
  error_model_.emplace(recipe, Member::draw_layer(recipe, 1), 0);
}

void Committee::seat_members() {
  const Inputs& inputs = history_.design().inputs;
  members_.clear();
  for (const Seat& own : seats_) {
    std::optional<Member>& member = members_.emplace_back();
    if (own.recipe.role == kLastLabel) continue;
    const double energy = inputs.energy() + own.recipe.width - static_cast<double>(inputs.width());
    member.emplace(own.recipe, Member::draw_layer(own.recipe, energy), classes_);
  }
}

Committee::Terms Committee::terms(Role role, const View& view) const {
  const Design& design = history_.design();
  if (role < kLastLabel) return {view.plain, design.centre, design.spread};
  if (settings_.classifier || role < kRelativeLinear) return {view.lagged, view.base, design.step};
  return {view.relative, view.base, view.unit};
}

Ticket Committee::blank_ticket() const {
  Ticket ticket;
  ticket.scores.setZero(member_count() * outputs());
  ticket.mixed.setZero(outputs());
  ticket.hints.setZero(settings_.classifier ? 0 : hint_width(history_));
  return ticket;
}

Ticket Committee::forecast(const Row& row, const History& history, Team& team) const {
  Ticket ticket = blank_ticket();
  View& view = ticket.view = history.look(row);
  if (learned_ == 0) return ticket;
  ticket.informed = 1;
  for (Index m = 0; m < member_count(); ++m) {
    if (!takes_part(m, view)) continue;
    double* scores = ticket.scores.data() + m * outputs();
    if (const std::optional<Member>& member = members_[static_cast<std::size_t>(m)]) {
      const Terms own = terms(role(m), view);
      member->predict(own.features, scores, team);
      if (!settings_.classifier) {
        *scores = std::clamp(own.origin + own.unit * *scores, std::max(floor(), -kLargestValue),
                             kLargestValue);
      }
    } else if (!settings_.classifier) {
      *scores = view.base;
    } else if (Archive::is_count(view.base, classes_ - 1)) {
      scores[static_cast<Index>(view.base)] = 1;
    }
    if (m == 0) history.add_lags(view, *scores);
  }
  const Vector shares = weights(view);
  mix(ticket, shares);
  if (!settings_.classifier) size_error(ticket, shares, history, team);
  return ticket;
}

bool Committee::is_heard(Index member, const View& view) const {
  const Role own = role(member);
  if (!view.has_lags) return own < kLastLabel;
  if (view.foreign) return own == kLastLabel || own >= kRelativeLinear;
  // Where order means nothing, a classifier's rows must not depend on each other.
  return own != kLastLabel || history_.design().serial || !settings_.classifier;
}

Vector Committee::weights(const View& view) const {
  Vector shares = Vector::Zero(member_count());
  double least = HUGE_VAL, least_long = HUGE_VAL;
  for (Index m = 0; m < member_count(); ++m) {
    if (!is_heard(m, view)) continue;
    least = std::min(least, seat(m).loss);
    least_long = std::min(least_long, seat(m).long_loss);
  }
  for (Index m = 0; m < member_count(); ++m) {
    if (!is_heard(m, view)) continue;
    const double ratio = seat(m).loss > least ? least / seat(m).loss : 1.0;
    const double fourth = (ratio * ratio) * (ratio * ratio);
    shares[m] = fourth * fourth * (settings_.classifier ? fourth * fourth : fourth);
    // A member that goes far astray at rare events must not be forgiven before the next one.
    if (seat(m).long_loss > least_long) {
      const double record = std::max(1e-3, least_long / seat(m).long_loss);
      shares[m] *= (record * record * record) * (record * record * record);
    }
  }
  // Until errors tell them apart, the last label is the one member that needs no rows to be sound.
  const Index last = member_count() - 1;
  if (least == 0 && learned_ < 4 && role(last) == kLastLabel && is_heard(last, view))
    shares.setUnit(last);
  return shares / shares.sum();
}

void Committee::mix(Ticket& ticket, const Vector& shares) const {
  if (!settings_.classifier) {
    // As differences, so that members that agree give exactly their value.
    const double first = ticket.scores[0];
    ticket.mixed[0] =
        std::max(floor(), first + shares.dot((ticket.scores.array() - first).matrix()));
    return;
  }
  Vector probabilities(classes_);
  for (Index m = 0; m < member_count(); ++m) {
    if (shares[m] < 1e-14) continue;
    probabilities = ticket.scores.segment(m * classes_, classes_);
    seat(m).link.apply(probabilities.data(), classes_);
    ticket.mixed += shares[m] * probabilities;
  }
  // So few labels cannot show a class to be less likely than this.
  const double doubt = 1 / static_cast<double>(std::min<Index>(learned_, 10'000) + 2);
  ticket.mixed = (1 - doubt) * ticket.mixed.array() + doubt / static_cast<double>(classes_);
}

// A linear model predicts the logarithm of the mean absolute error, relative to the series' usual
// one.
void Committee::size_error(Ticket& ticket, const Vector& shares, const History& history,
                           Team& team) const {
  const Errors errors = history.errors(ticket.view, ticket.mixed[0]);
  double* out = std::copy_n(errors.hints.data(), errors.hints.size(), ticket.hints.data());
  const double disagreement = shares.dot((ticket.scores.array() - ticket.mixed[0]).abs().matrix());
  *out++ = std::log(0.05 + std::min(1e3, disagreement / errors.usual));
  for (Index j = 0; j < input_hints(history); ++j) {
    const double value = std::clamp(ticket.view.plain[j], -4.0, 4.0);
    *out++ = value;
    if (!history.design().serial) *out++ = std::abs(value);
  }
  double log_size = 0;
  error_model_->predict(ticket.hints, &log_size, team);
  ticket.usual_error = errors.usual;
  ticket.error_size = errors.usual * std::exp(std::clamp(log_size, -3.0, 3.0));
}

void Committee::issue(const Row& row, Ticket ticket, double label, double weight) {
  ticket.label = label;
  ticket.weight = weight;
  history_.enter(row, ticket.view);
  waiting_.push_back(std::move(ticket));
}

void Committee::issue_suspect(const Row& row, Ticket ticket, double label, double weight) {
  const bool wild = history_.is_young(ticket.view);
  wild_ += wild;
  issue(row, std::move(ticket), label, wild ? 0 : weight);
}

double Committee::recall(const Ticket& ticket, History& history) const {
  const View& view = ticket.view;
  const double forecast = ticket.mixed[0];
  if (ticket.weight == 0) {
    history.record_guess(view, ticket.informed ? forecast : view.base);
    return 0;
  }
  const bool screened = settings_.robust && view.has_lags;
  const double trust =
      screened ? history.trust(view, ticket.label, forecast, ticket.error_size) : 1;
  history.record(view, ticket.label, believed(ticket, trust), forecast);
  return trust;
}

void Committee::release(Index waiting, Team& team) {
  for (; static_cast<Index>(waiting_.size()) > waiting; waiting_.pop_front()) {
    const Ticket& ticket = waiting_.front();
    const double trust = recall(ticket, history_);
    if (ticket.weight == 0) continue;
    settings_.classifier ? learn_class(ticket, team) : learn_target(ticket, trust, team);
    ++learned_;
  }
}

void Committee::add_classes(Index classes) {
  for (std::optional<Member>& member : members_) {
    if (member) member->add_classes(classes);
  }
  for (Ticket& ticket : waiting_) {
    Matrix scores = with_zero_columns(MatrixMap(ticket.scores.data(), member_count(), classes_),
                                      classes - classes_);
    ticket.scores = VectorMap(scores.data(), scores.size());
    ticket.mixed.conservativeResizeLike(Vector::Zero(classes));
  }
  classes_ = classes;
}

void Committee::learn_class(const Ticket& ticket, Team& team) {
  const auto label = static_cast<Index>(ticket.label);
  if (label >= classes_) add_classes(label + 1);
  for (Index m = 0; m < member_count() && ticket.mixed[label] > 0 && classes_ > 1; ++m) {
    if (!is_heard(m, ticket.view)) continue;
    Seat& own = seats_[static_cast<std::size_t>(m)];
    const double probability = own.link.learn(ticket.scores.data() + m * classes_, classes_, label);
    if (ticket.view.has_lags || !history_.design().serial)
      own.loss = kClassLossMemory * own.loss - std::log(1e-3 + 0.999 * probability);
  }
  teach(ticket, ticket.weight, team);
}

void Committee::learn_target(const Ticket& ticket, double trust, Team& team) {
  const View& view = ticket.view;
  const double forecast = ticket.mixed[0], error = ticket.label - forecast;
  const double label = believed(ticket, trust);
  wild_ += trust < 0.5;
  negative_ |= ticket.label < 0 && trust >= 0.5;
  if (ticket.informed) {
    const auto in_units = [](double value, double unit) {
      return std::clamp(value / unit, -1e6, 1e6);
    };
    if (trust >= 0.5) window_.add(in_units(error, ticket.error_size));
    const double tamed = std::min(20.0, std::abs(in_units(label - forecast, ticket.error_size)));
    squares_ += newest_share(++squares_count_, 0.002) * (tamed * tamed - squares_);
    // The working response of a gamma regression with a logarithmic link.
    const double response =
        std::log(ticket.error_size / ticket.usual_error) + std::min(tamed, 6.0) - 1;
    error_model_->learn(ticket.hints, response, trust, team);
    for (Index m = 0; m < member_count() && trust >= 0.5; ++m) {
      if ((!view.has_lags || view.foreign) && (history_.design().serial || !takes_part(m, view)))
        continue;
      const double miss = std::abs(in_units(label - ticket.scores[m], ticket.usual_error));
      Seat& own = seats_[static_cast<std::size_t>(m)];
      const Design& design = history_.design();
      const double unit = design.series.empty() ? design.step : ticket.usual_error;
      own.long_loss =
          kLongLossMemory * own.long_loss + std::abs(in_units(label - ticket.scores[m], unit));
      double& loss = own.loss;
      // Huber's loss, so that no single row decides.
      constexpr double kKnee = 2;
      loss = kTargetLossMemory * loss +
             (miss < kKnee ? miss * miss : kKnee * (2 * std::min(miss, 100.0) - kKnee));
    }
  }
  // Noisy rows count less, but not by their variance: a large error may be a change to be learned.
  teach(ticket, ticket.weight * trust * std::sqrt(ticket.usual_error / ticket.error_size), team);
}

void Committee::teach(const Ticket& ticket, double weight, Team& team) {
  for (Index m = 0; m < member_count(); ++m) {
    std::optional<Member>& member = members_[static_cast<std::size_t>(m)];
    if (!member || !takes_part(m, ticket.view) || (role(m) > kLastLabel && !ticket.informed))
      continue;
    const Terms own = terms(role(m), ticket.view);
    if (settings_.classifier) {
      member->learn(own.features, ticket.label, weight, team);
      continue;
    }
    // A young or a quiet series may have far too small a unit.
    const double most = role(m) >= kRelativeLinear ? 20 : 1e12;
    const double target = std::clamp((ticket.label - own.origin) / own.unit, -most, most);
    member->learn(own.features, target, weight, team);
  }
}

void Committee::archive(Archive archive, Index most_classes) {
  archive.count("classes", classes_, most_classes);
  archive.require((classes_ > 0) == settings_.classifier, "classes", "is out of range");
  archive.count("learned", learned_);
  archive.count("negative", negative_, 1);
  archive.count("wild", wild_);
  archive.number("squares", squares_, 0.0);
  archive.number("squares_count", squares_count_, 0.0);
  archive_records(archive, "seats", seats_, {});
  const View blank = history_.blank_view();
  bool fits = !seats_.empty() &&
              (!settings_.uses_lags() || seats_.back().recipe.role == kLastLabel) &&
              member_count() <= kRoles && seats_.front().recipe.role < kLastLabel;
  for (const Seat& own : seats_) {
    fits = fits && Archive::is_count(own.recipe.role, kRoles - 1) && own.loss >= 0 &&
           own.long_loss >= 0 &&
           (own.recipe.role == kLastLabel ||
            own.recipe.is_valid(terms(static_cast<Role>(own.recipe.role), blank).features.size()));
  }
  archive.require(fits, "seats", "does not fit the rest");
  if (archive.loading()) seat_members();
  for (std::size_t m = 0; m < members_.size(); ++m) {
    if (members_[m]) members_[m]->archive(archive.section("member" + std::to_string(m)));
  }
  if (error_model_) error_model_->archive(archive.section("error_model"));
  window_.archive(archive);
  history_.archive(archive.section("history"));
  Ticket sized = blank_ticket();
  sized.view = blank;
  archive_records(archive, "waiting", waiting_, sized);
  for (const Ticket& ticket : waiting_) {
    archive.require(ticket.weight >= 0 && ticket.error_size > 0 && ticket.usual_error > 0 &&
                        ticket.view.unit > 0,
                    "waiting", "is out of range");
  }
}

}  // namespace kforward::stream
