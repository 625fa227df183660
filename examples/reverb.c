/* Plays a recording in a room, by convolving it with the room's impulse response. */
#include "common.h"

#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Just under full scale, which an integer sample cannot reach. */
static const float HIGHEST_PEAK = 0.99F;

typedef struct Sound {
    SF_INFO info;
    float *samples; /* channels interleaved */
} Sound;

/* Not finite if any sample is not. */
static float peak_of(const Sound *sound) {
    float peak = 0;
    for (sf_count_t index = 0; index < sound->info.frames * sound->info.channels; index++)
        peak = isnan(sound->samples[index]) ? INFINITY : fmaxf(peak, fabsf(sound->samples[index]));
    return peak;
}

static Sound read_sound(const char *path) {
    Sound sound = {0};
    SNDFILE *file = sf_open(path, SFM_READ, &sound.info);
    if (!file)
        fail("cannot read %s: %s", path, sf_strerror(NULL));
    if (sound.info.frames < 1)
        fail("%s has no samples", path);
    sound.samples =
        allocate((size_t)sound.info.frames, (size_t)sound.info.channels * sizeof(float));
    if (sf_readf_float(file, sound.samples, sound.info.frames) != sound.info.frames)
        fail("%s ends early, or is damaged", path);
    sf_close(file);
    if (!isfinite(peak_of(&sound)))
        fail("%s has a sample that is NaN or infinite", path);
    return sound;
}

static void write_sound(const char *path, const Sound *sound) {
    SF_INFO info = sound->info; /* opening resets its count of frames */
    info.format = SF_FORMAT_WAV | SF_FORMAT_PCM_24;
    OutputFile output;
    check_file(output_file_open(&output, path));
    SNDFILE *file = sf_open_fd(fileno(output.stream), SFM_WRITE, &info, SF_FALSE);
    const bool is_written =
        file && sf_writef_float(file, sound->samples, sound->info.frames) == sound->info.frames;
    if (!is_written || sf_close(file) != 0) {
        output_file_discard(&output);
        fail("cannot write %s: %s", path, sf_strerror(is_written ? NULL : file));
    }
    check_file(output_file_commit(&output));
}

/* [1, channel, time]. A mono sound serves every channel, through a stride of 0. */
static olaconv_tensor as_tensor(const Sound *sound, int channels) {
    return (olaconv_tensor){
        .dtype = OLACONV_F32,
        .rank = 3,
        .shape = {1, channels, sound->info.frames},
        .stride = {0, sound->info.channels > 1, sound->info.channels},
    };
}

static Sound reverberate(const Sound *dry, const Sound *response) {
    int channels = dry->info.channels > 1 ? dry->info.channels : response->info.channels;
    olaconv_problem problem = OLACONV_PROBLEM_INIT;
    problem.operation = OLACONV_CONVOLVE;
    problem.groups = channels;
    problem.input = as_tensor(dry, channels);
    problem.filter = (olaconv_tensor){
        .dtype = OLACONV_F32,
        .rank = 3,
        .shape = {channels, 1, response->info.frames},
        .stride = {response->info.channels > 1, 0, response->info.channels},
    };
    check(olaconv_set_mode(&problem, OLACONV_FULL)); /* keeps the tail after the sound ends */

    Sound wet = {.info = dry->info};
    wet.info.channels = channels;
    wet.info.frames = problem.output.shape[2];
    wet.samples = allocate((size_t)wet.info.frames, (size_t)channels * sizeof(float));
    problem.output = as_tensor(&wet, channels);
    convolve(&problem, dry->samples, response->samples, wet.samples);
    return wet;
}

/* A response's scale is arbitrary, so the result takes the recording's peak, and never clips. */
static void match_peak(Sound *wet, const Sound *dry) {
    float peak = peak_of(wet);
    if (!isfinite(peak))
        fail("the result overflows: the samples are far beyond full scale");
    double gain = peak > 0 ? (double)fminf(peak_of(dry), HIGHEST_PEAK) / peak : 1;
    for (sf_count_t index = 0; index < wet->info.frames * wet->info.channels; index++)
        wet->samples[index] = (float)(wet->samples[index] * gain);
}

/* libsndfile reads "-" as the standard input. */
static const char *input_path(const char *argument) {
    return strcmp(argument, "-") == 0 ? "/dev/stdin" : argument;
}

int main(int count, char **arguments) {
    if (count != 4)
        fail("usage: reverb INPUT.wav RESPONSE.wav OUTPUT.wav");
    const FileUse files[] = {{"the input", input_path(arguments[1]), FILE_READ},
                             {"the response", input_path(arguments[2]), FILE_READ},
                             {"the output", arguments[3], FILE_WRITTEN}};
    check_file(check_file_uses(files, 3));

    Sound dry = read_sound(arguments[1]);
    Sound response = read_sound(arguments[2]);
    if (dry.info.samplerate != response.info.samplerate)
        fail("%s is at %d Hz but %s is at %d Hz; resample one of them", arguments[1],
             dry.info.samplerate, arguments[2], response.info.samplerate);
    if (dry.info.channels > 1 && response.info.channels > 1 &&
        dry.info.channels != response.info.channels)
        fail("%s has %d channels but %s has %d; they must match, or one must be mono", arguments[1],
             dry.info.channels, arguments[2], response.info.channels);

    Sound wet = reverberate(&dry, &response);
    match_peak(&wet, &dry);
    write_sound(arguments[3], &wet);

    free(wet.samples);
    free(response.samples);
    free(dry.samples);
    return EXIT_SUCCESS;
}
