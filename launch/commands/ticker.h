/* Rows of metrics for people. A terminal gets a table of what fits, and a pipe a line with everything. */
#ifndef LAUNCH_COMMANDS_TICKER_H
#define LAUNCH_COMMANDS_TICKER_H

#include <jansson.h>

/* Zero it to begin. */
typedef struct {
    char *header;   /* the latest one printed */
    int rows_below; /* it */
} Ticker;

void ticker_print(Ticker *ticker, json_t *row);
void ticker_free(Ticker *ticker);

#endif
