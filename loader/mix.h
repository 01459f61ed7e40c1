/* Mixup and CutMix, with one draw for each pair of samples as in timm's mode "pair".
 *
 * Both rows of a pair are mixed, each with the other, so mixing loads no further sample. Where ranks or
 * micro-batches part a pair, each side loads the other's sample too. */
#ifndef LOADER_MIX_H
#define LOADER_MIX_H

#include "loader/row.h"

/* Fills the row, and its partner if that is the next of the deal. Moves `*row` past them, and adds those that
 * were bad to `*bad`. */
Status mix_fill(Fetcher *fetcher, const Sampler *sampler, const Deal *deal, Row *row, int64_t *bad);

/* Mixes the "image", "target" and any "shift" of two rows that have been loaded, and returns the share that
 * each keeps of its own. */
double mix_rows(const Settings *settings, const Draw draws[2], const Row rows[2]);

#endif
