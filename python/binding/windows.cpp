#include "windows.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace {

struct Moments {
    double sum = 0, squares = 0;

    void operator+=(const Moments &other) {
        sum += other.sum;
        squares += other.squares;
    }
};

Moments moments_of(const Moments &moments) {
    return moments;
}

Moments moments_of(double sample) {
    return {sample, sample * sample};
}

/* Sums every `taps` consecutive rows of `width` items, and calls use(first row, sums).
 *
 * The rows are cut into blocks of `taps`, so a window is the end of one block and the start of the
 * next. That costs three additions at any size. Unlike a running sum it subtracts nothing, so a NaN
 * or a bright sample touches only its own windows.
 *
 * `ends` has room for `taps` rows, and `running` for one. */
template <class Item, class Use>
void slide(const Item *items, size_t rows, size_t taps, size_t width, Moments *__restrict ends,
           Moments *__restrict running, Use use) {
    const size_t windows = rows - taps + 1;
    for (size_t first = 0; first < windows; first += taps) {
        const Item *block = items + first * width;
        std::fill_n(running, width, Moments{});
        for (size_t row = taps; row-- > 0;) {
            for (size_t i = 0; i < width; i++) {
                running[i] += moments_of(block[row * width + i]);
                ends[row * width + i] = running[i];
            }
        }
        use(first, ends);
        std::fill_n(running, width, Moments{});
        for (size_t row = 1; row < std::min(taps, windows - first); row++) {
            for (size_t i = 0; i < width; i++) {
                running[i] += moments_of(block[(taps + row - 1) * width + i]);
                ends[row * width + i] += running[i];
            }
            use(first + row, ends + row * width);
        }
    }
}

template <class Real>
void normalise_row(Windows windows, const std::vector<Moments> &sums, Real *products) {
    const double share = 1 / double(windows.taps[0] * windows.taps[1] * windows.taps[2]);
    for (size_t i = 0; i < sums.size(); i++) {
        const double mean = sums[i].sum * share, square = sums[i].squares * share;
        const double variance = square - mean * mean;
        const double divisor = std::sqrt(variance * windows.scale);
        const double coefficient = std::min(std::max(products[i] / divisor, -1.0), 1.0);
        const double if_varied = variance > square * windows.least_variance ? coefficient : 0;
        products[i] = Real(divisor > windows.least_divisor ? if_varied : 0);
    }
}

} // namespace

template <class Real>
void normalise_windows(const Windows &windows, const Real *samples, Real *products) {
    const size_t *size = windows.samples, *taps = windows.taps, area = size[1] * size[2];
    std::vector<Moments> planes((taps[0] + 1) * area), rows((taps[1] + 1) * size[2]);
    std::vector<Moments> points(taps[2]), sums(size[2] - taps[2] + 1);

    const auto use_point = [&](size_t column, const Moments *point) { sums[column] = *point; };
    const auto use_row = [&](size_t, const Moments *row) {
        Moments running;
        slide(row, size[2], taps[2], 1, points.data(), &running, use_point);
        normalise_row(windows, sums, products);
        products += sums.size();
    };
    const auto use_plane = [&](size_t, const Moments *plane) {
        if (size[1] == 1)
            use_row(0, plane);
        else
            slide(plane, size[1], taps[1], size[2], &rows[size[2]], rows.data(), use_row);
    };
    slide(samples, size[0], taps[0], area, &planes[area], planes.data(), use_plane);
}

template void normalise_windows(const Windows &, const float *, float *);
template void normalise_windows(const Windows &, const double *, double *);
