/* Blurs a PNG with a disc, as a lens out of focus does. A small disc runs directly and a large one
 * by FFT, with no change here. */
#include "common.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

/* The disc alone then takes 4 GB. */
enum { MAX_RADIUS = 16384 };

static size_t sample_count(const png_image *image) {
    return (size_t)image->width * image->height * PNG_IMAGE_SAMPLE_CHANNELS(image->format);
}

static float light_from_srgb(float value) {
    return value <= 0.04045F ? value / 12.92F : powf((value + 0.055F) / 1.055F, 2.4F);
}

static float srgb_from_light(float light) {
    return light <= 0.0031308F ? light * 12.92F : 1.055F * powf(light, 1 / 2.4F) - 0.055F;
}

static png_byte to_byte(float value) {
    return (png_byte)lrintf(255 * fminf(fmaxf(value, 0), 1));
}

/* Where the alpha of a sample's pixel is: in its last channel. SIZE_MAX if there is none. */
static size_t alpha_index(const png_image *image, size_t index) {
    size_t channels = PNG_IMAGE_SAMPLE_CHANNELS(image->format);
    return image->format & PNG_FORMAT_FLAG_ALPHA ? (index / channels + 1) * channels - 1 : SIZE_MAX;
}

/* Gives light intensities, multiplied by alpha. Those are what must be averaged: otherwise
 * highlights go dull, and colour seeps out of transparent pixels. */
static float *read_png(const char *path, png_image *image) {
    if (!png_image_begin_read_from_file(image, path))
        fail("cannot read %s: %s", path, image->message);
    image->format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA; /* 8 bits, no palette */
    image->flags |= PNG_IMAGE_FLAG_16BIT_sRGB; /* as viewers assume, if the file does not say */

    size_t count = sample_count(image);
    png_byte *bytes = allocate(count, 1);
    if (!png_image_finish_read(image, NULL, bytes, 0, NULL))
        fail("cannot read %s: %s", path, image->message);
    float *pixels = allocate(count, sizeof *pixels);
    for (size_t index = 0; index < count; index++) {
        size_t at = alpha_index(image, index);
        float alpha = at == SIZE_MAX ? 1 : (float)bytes[at] / 255;
        pixels[index] = at == index ? alpha : alpha * light_from_srgb((float)bytes[index] / 255);
    }
    free(bytes);
    return pixels;
}

static void write_png(const char *path, png_image *image, const float *pixels) {
    size_t count = sample_count(image);
    png_byte *bytes = allocate(count, 1);
    for (size_t index = 0; index < count; index++) {
        size_t at = alpha_index(image, index);
        float alpha = at == SIZE_MAX ? 1 : pixels[at];
        if (to_byte(alpha) > 0)
            bytes[index] = to_byte(at == index ? alpha : srgb_from_light(pixels[index] / alpha));
    }
    OutputFile output;
    check_file(output_file_open(&output, path));
    if (!png_image_write_to_stdio(image, output.stream, 0, bytes, 0, NULL)) {
        output_file_discard(&output);
        fail("cannot write %s: %s", path, image->message);
    }
    check_file(output_file_commit(&output));
    free(bytes);
}

/* The taps sum to 1, and the rim fades over one pixel. */
static float *make_disc(double radius, int64_t side) {
    float *disc = allocate((size_t)(side * side), sizeof *disc);
    int64_t centre = side / 2;
    double sum = 0;
    for (int64_t row = 0; row < side; row++) {
        for (int64_t column = 0; column < side; column++) {
            double distance = hypot((double)(row - centre), (double)(column - centre));
            disc[row * side + column] = (float)fmin(fmax(radius + 0.5 - distance, 0), 1);
            sum += disc[row * side + column];
        }
    }
    for (int64_t index = 0; index < side * side; index++)
        disc[index] = (float)(disc[index] / sum);
    return disc;
}

static olaconv_problem describe_blur(const png_image *image, int64_t side) {
    int64_t channels = PNG_IMAGE_SAMPLE_CHANNELS(image->format);
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CONVOLVE;
    problem.boundary = OLACONV_BOUNDARY_SYMMETRIC; /* zeros would darken the edges */

    /* Strides describe the interleaved channels, so nothing is copied into planes. */
    problem.input = (olaconv_tensor){
        .dtype = OLACONV_F32,
        .rank = 4,
        .shape = {1, channels, image->height, image->width},
        .stride = {0, 1, image->width * channels, channels},
    };
    /* Each channel is a group of its own, and a stride of 0 gives them all the same disc. */
    problem.groups = channels;
    problem.filter = olaconv_packed(OLACONV_F32, 4, (int64_t[]){channels, 1, side, side});
    problem.filter.stride[0] = 0;

    check(olaconv_set_mode(&problem, OLACONV_SAME));
    problem.output = problem.input;
    return problem;
}

int main(int count, char **arguments) {
    if (count != 4)
        fail("usage: blur INPUT.png RADIUS OUTPUT.png");
    char *end = NULL;
    double radius = strtod(arguments[2], &end);
    if (end == arguments[2] || *end != '\0' || !(radius >= 0 && radius <= MAX_RADIUS))
        fail("the radius is \"%s\"; it must be from 0 to %d pixels", arguments[2], MAX_RADIUS);
    const FileUse files[] = {{"the input", arguments[1], FILE_READ},
                             {"the output", arguments[3], FILE_WRITTEN}};
    check_file(check_file_uses(files, 2));

    png_image image = {.version = PNG_IMAGE_VERSION};
    float *sharp = read_png(arguments[1], &image);
    float *blurred = allocate(sample_count(&image), sizeof *blurred);
    int64_t side = 2 * (int64_t)ceil(radius - 0.5) + 1;
    float *disc = make_disc(radius, side);

    olaconv_problem problem = describe_blur(&image, side);
    convolve(&problem, sharp, disc, blurred);
    write_png(arguments[3], &image, blurred);

    free(disc);
    free(blurred);
    free(sharp);
    return EXIT_SUCCESS;
}
