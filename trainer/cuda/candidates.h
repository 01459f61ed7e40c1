/* The candidates for one call: methods that are ready to run, cuDNN's each with one of its engines. */
#ifndef TRAINER_CUDA_CANDIDATES_H
#define TRAINER_CUDA_CANDIDATES_H

#include "trainer/cuda/engines.h"
#include "trainer/cuda/methods.h"

enum { FAMILY_BYTES = 48, MAX_CANDIDATES = 48 };

/* A job that is given one has it as its plan. */
typedef struct {
    const Method *method;
    Engine *engine; /* built, if the method has any */
    /* "stem_8.e12.k2:5", and without the engine's knobs "stem_8.e12". Both mean the same in any process. */
    char name[FAMILY_BYTES + ENGINE_NAME_BYTES];
    char family[FAMILY_BYTES];
    Engines owned; /* once it has left its list */
} Candidate;

typedef struct {
    Gpu *gpu;
    const Call *call;
    Candidate items[MAX_CANDIDATES]; /* the plain method first */
    size_t count;
    struct {
        Engines engines;
        size_t next; /* the first that has not been considered */
    } methods[MAX_METHODS];
} Candidates;

/* Begins with the plain method alone. */
Candidates *candidates_create(Gpu *gpu, const Call *call);
void candidates_free(Candidates *list);

/* Adds every method that is offered and not off, with its most promising engines. */
void candidates_add_offered(Candidates *list);

/* These two return NULL if there is none, or it is off. The first gives a method once, or at each call with
 * its next engine, which for a convolution is a precompiled one. */
Candidate *candidates_add_next(Candidates *list, const char *method);
Candidate *candidates_add_named(Candidates *list, const char *name);

/* Frees the list but for this one, which is moved. */
Candidate *candidates_keep(Candidates *list, const Candidate *candidate);
void candidate_free(Candidate *candidate);

/* Gives the job the candidate, and works out its scratch. */
Status candidate_prepare(Gpu *gpu, Candidate *candidate, Job *job);
Status candidate_run(Backend *backend, const Job *job);

/* Both tell the user. A wrong result rules it out for this call alone; after a crash or a hang, no run on
 * such a card tries it again. */
void candidate_reject(Gpu *gpu, CallKind kind, const Candidate *candidate, const char *reason);
void candidate_crashed(Gpu *gpu, const Candidate *candidate, const char *reason);

#endif
