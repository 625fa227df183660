/* The last step of template matching on the host. olaconv/_scipy/matching.py has the formula. */
#ifndef OLACONV_PYTHON_WINDOWS_H
#define OLACONV_PYTHON_WINDOWS_H

#include <cstddef>

/* Every place where a box lies inside a packed array of three axes. */
struct Windows {
    size_t samples[3], taps[3];
    double scale;          /* the template's spread times its size */
    double least_variance; /* as a share of a window's mean square */
    double least_divisor;
};

/* Turns each window's product with the template into its correlation coefficient, or into 0 if
 * either least value is not exceeded. Real is float or double. */
template <class Real>
void normalise_windows(const Windows &windows, const Real *samples, Real *products);

#endif
