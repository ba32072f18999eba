// How large the elements of a value are, channel by channel, and what arithmetic does to that.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace fewbits::rewriter::detail {

/// Where nothing bounds a value, it is taken to stay within so many times its usual size.
constexpr float widest_swing = 16;

/// An element is `gain * z + rest`, where `z` comes from a normalisation, so that its d channels
/// have |z|^2 <= d together.
struct channel_size {
  float usual = 1;           // an estimate of the root mean square
  float rest = widest_swing; // the most that |rest| can be
  float gain = 0;
};

struct value_size {
  /// A limit gets looser with each layer, and after this many it is of no use to the next.
  static constexpr int too_many_layers = 2;

  enum class kind {
    plain,
    shares,    // they add up to 1
    spiky,     // a product of two activations, as in a gated layer: a few are far above the rest
    pooled,    // a sum or a mean
    deviation, // the root of one, or its inverse
  };

  std::vector<channel_size> channels{channel_size{}}; // or one for all
  int axis = -1;                                      // of the channels, from the end
  int layers = too_many_layers;                       // since the limits were tight
  kind is = kind::plain;

  /// With one size for all, which is only an estimate.
  static value_size of(channel_size all) {
    return value_size{}.each([all](channel_size, std::size_t) { return all; });
  }

  /// For an operator whose results lie within a limit, whatever it is given.
  static value_size within(float limit, kind is = kind::plain) {
    return {{{std::min(limit, 1.0F), limit, 0}}, -1, 0, is};
  }

  [[nodiscard]] float limit_of(const channel_size& one) const {
    return one.rest + one.gain * std::sqrt(static_cast<float>(channels.size()));
  }

  [[nodiscard]] float limit() const {
    float most = 0;
    for (const channel_size& one : channels) most = std::max(most, limit_of(one));
    return most;
  }

  [[nodiscard]] float usual() const {
    double sum = 0;
    for (const channel_size& one : channels) sum += double{one.usual} * one.usual;
    return static_cast<float>(std::sqrt(sum / static_cast<double>(channels.size())));
  }

  [[nodiscard]] float median() const {
    std::vector<channel_size> all = channels;
    const auto middle = all.begin() + static_cast<std::ptrdiff_t>(all.size() / 2);
    std::nth_element(all.begin(), middle, all.end(),
                     [](auto a, auto b) { return a.usual < b.usual; });
    return middle->usual;
  }

  /// Applies `change` to each channel. Sizes stay so small that their squares are finite.
  template <class Change>
  [[nodiscard]] value_size each(const Change& change) const {
    constexpr float ceiling = 1e12F;
    value_size made = *this;
    for (std::size_t at = 0; at < channels.size(); ++at) {
      const channel_size next = change(channels[at], at);
      made.channels[at] = {std::fmin(next.usual, ceiling), std::fmin(next.rest, ceiling),
                           std::fmin(next.gain, ceiling)};
    }
    return made;
  }

  [[nodiscard]] value_size times(float factor) const {
    return each([factor](channel_size x, std::size_t) {
      return channel_size{x.usual * factor, x.rest * factor, x.gain * factor};
    });
  }

  /// With a limit for each channel alone, which is all that outlasts most operators.
  [[nodiscard]] value_size loosened() const {
    return each([this](channel_size x, std::size_t) { return channel_size{x.usual, limit_of(x)}; });
  }

  /// With one size for all the channels.
  [[nodiscard]] value_size merged() const {
    if (channels.size() == 1) return *this;
    return {{{usual(), limit(), 0}}, -1, layers, is};
  }

  /// With this many channels along an axis, which are all alike unless it has those already.
  [[nodiscard]] value_size along(int wanted, std::size_t count) const {
    if (axis == wanted && channels.size() == count) return *this;
    return {std::vector(count, merged().channels.front()), wanted, layers, is};
  }
};

/// Applies `join` to the channels that two values have in common, as they are broadcast.
template <class Join>
value_size joined(const value_size& a, const value_size& b, const Join& join) {
  const value_size& wider = a.channels.size() >= b.channels.size() ? a : b;
  const value_size& other = &wider == &a ? b : a;
  const bool agree =
      other.channels.size() == 1 || (a.axis == b.axis && a.channels.size() == b.channels.size());
  const std::size_t count = agree ? wider.channels.size() : 1;
  const value_size right = b.along(wider.axis, count);
  value_size made = a.along(wider.axis, count).each([&](channel_size left, std::size_t at) {
    return join(left, right.channels[at]);
  });
  made.layers = std::max(a.layers, b.layers);
  return made;
}

/// A size that covers both.
inline value_size either_of(const value_size& a, const value_size& b) {
  value_size made = joined(a.loosened(), b.loosened(), [](channel_size x, channel_size y) {
    return channel_size{std::max(x.usual, y.usual), std::max(x.rest, y.rest)};
  });
  // A cache that the caller keeps holds what the model gave earlier.
  made.layers = std::min(a.layers, b.layers);
  return made;
}

/// A trained residual stream grows far more slowly than a sum of independent terms would.
inline value_size sum_of(const value_size& a, const value_size& b) {
  return joined(a.loosened(), b.loosened(), [](channel_size x, channel_size y) {
    return channel_size{std::max(x.usual, y.usual), x.rest + y.rest};
  });
}

/// A constant has no swing, so it counts for less than its size.
inline value_size shifted(const value_size& data, const value_size& constant) {
  return joined(data, constant, [](channel_size x, channel_size c) {
    return channel_size{std::max(x.usual, c.usual / widest_swing), x.rest + c.rest, x.gain};
  });
}

inline value_size scaled(const value_size& data, const value_size& factor) {
  return joined(data, factor.loosened(), [](channel_size x, channel_size c) {
    return channel_size{x.usual * c.usual, x.rest * c.rest, x.gain * c.rest};
  });
}

inline value_size raised(const value_size& data, float power) {
  return data.loosened().each([power](channel_size x, std::size_t) {
    const float usual = std::pow(x.usual, power);
    return channel_size{usual, power < 0 ? usual : std::pow(x.rest, power)};
  });
}

/// A value divided by its own root mean square along the last axis.
inline value_size normalised(const value_size& data) {
  const value_size row = data.axis == -1 ? data : data.merged();
  value_size made = row.each([whole = row.usual()](channel_size x, std::size_t) {
    return channel_size{whole > 0 ? x.usual / whole : 1, 0, 1};
  });
  made.layers = 0;
  made.is = value_size::kind::plain;
  return made;
}

} // namespace fewbits::rewriter::detail
