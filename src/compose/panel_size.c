/* A panel is a whole number of *grains*: the tiles of an FFT, or for a direct solver enough outputs
 * to make the halo small. It takes as many as the cache holds, along the rows first. */
#include "src/compose/panel_size.h"

#include "internal/cpu/memory.h"
#include "src/compose/guard/planning.h"
#include "src/compose/layout.h"
#include "src/compose/wrapper.h"

/* Of a panel's samples and sums together: the aim, and the most for a direct solver's grain. */
static const double PANEL_BYTES = 1.5e6, MOST_GRAIN_BYTES = 6e6;

static double panel_bytes(const Geometry *geometry, const PanelSize *panel) {
    double samples = (double)geometry->input_channels, sums = (double)geometry->output_channels;
    for (int along = 0; along < AXES; along++) {
        Axis axis = geometry->axis[along];
        axis.output = smaller(panel->outputs[along], axis.output);
        samples *= (double)divide_up(read_extent(&axis), axis.gaps + 1);
        sums *= (double)axis.output;
    }
    /* Missing data doubles both, and has a copy of its own. */
    return (samples + sums) * (geometry->missing.is_left_out ? 3 : 1) *
           (double)(panel->outputs[ITEMS] * geometry->groups * element_bytes(geometry->sum_dtype));
}

/* The tiles that the FFT would take for the same sums, if nothing had to be converted. */
static bool find_tiles(PanelSize *grain, const Request *request) {
    Geometry plain = *request->geometry;
    plain.is_separable = plain.missing.is_left_out = false;
    pack_input(&plain, (Layout){0});
    pack_output(&plain, (Layout){0});
    /* The samples, the sums and the filter's spectrum are each about as large as the workspace. */
    const int64_t copies = request->geometry->missing.is_left_out ? 10 : 5;
    const Node node = plan_within(wrapped_solver(request), &plain, request->facts,
                                  plan_memory_budget(request->geometry) / copies);
    for (int along = 0; node.solver && along < AXES; along++) {
        const int64_t period = node.candidate.seams[along].period;
        grain->outputs[along] = period ? period / plain.axis[along].step : plain.axis[along].output;
    }
    return node.solver;
}

static PanelSize grain_of(const Request *request) {
    const Geometry *geometry = request->geometry;
    PanelSize grain = {.outputs[ITEMS] = 1};
    if (wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_FFT && !is_upsampled(geometry) &&
        find_tiles(&grain, request))
        return grain;
    static const struct {
        int64_t halos, shortest_row;
    } sizes[] = {{4, 512}, {4, 128}, {2, 64}, {1, 64}};
    for (int size = 0; size < LENGTH_OF(sizes); size++) {
        for (int along = 0; along < AXES; along++) {
            const Axis *axis = &geometry->axis[along];
            const int64_t halo = (filter_extent(axis) - 1) / axis->step;
            const int64_t most = larger(saturating_product(sizes[size].halos, halo),
                                        along == X ? sizes[size].shortest_row : 1);
            grain.outputs[along] =
                round_up(even_part(axis->output, most), period_along(geometry, along));
        }
        if (panel_bytes(geometry, &grain) <= MOST_GRAIN_BYTES)
            break;
    }
    return grain;
}

/* The last panel is computed whole, so the count that fits is lowered to one that leaves little
 * over.
 */
static int64_t grains_in_panel(int64_t grains, int64_t most) {
    int64_t best = even_part(grains, most);
    for (int64_t count = best - 1; 2 * count > most && best - count < 8; count--)
        if (round_up(grains, count) < round_up(grains, best))
            best = count;
    return best;
}

PanelSize choose_panel(const Request *request) {
    static const int fastest_first[PANEL_DIMENSIONS] = {X, Y, Z, ITEMS};
    const Geometry *geometry = request->geometry;
    PanelSize panel = grain_of(request);
    for (const int *next = fastest_first; next < fastest_first + PANEL_DIMENSIONS; next++) {
        const int64_t length = outputs_along(geometry, *next), grain = panel.outputs[*next];
        const int64_t most = (int64_t)fmax(PANEL_BYTES / panel_bytes(geometry, &panel), 1);
        panel.outputs[*next] =
            smaller(grain * grains_in_panel(divide_up(length, grain), most), length);
    }
    return panel;
}
