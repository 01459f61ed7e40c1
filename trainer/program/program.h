/* A program: how a backend computes a network, as a list of calls on views of buffers. It owns its buffers
 * and instructions. */
#ifndef TRAINER_PROGRAM_PROGRAM_H
#define TRAINER_PROGRAM_PROGRAM_H

#include "trainer/executable.h"
#include "trainer/network/network.h"
#include "trainer/program/regions.h"
#include "trainer/program/view.h"

typedef struct Instruction Instruction;

struct Buffer {
    Region region;
    size_t offset; /* in the arena, once memory is planned */
    size_t bytes;
    bool kept;     /* holds its contents until the program's end */
    size_t number; /* from 0 within the program, for tables by buffer */
    Buffer *next;

    /* As of the latest program_count_uses. They count instructions, and being kept counts as being read. */
    int readers;
    int writers;
    Instruction *writer; /* the last */
};

struct Instruction {
    CallKind kind;
    CallParams params;
    /* Dense, but for those of an expression, which all have the shape of its space, and of attention, which
     * are [samples, heads, rows, columns]. These stand in for the strides in the parameters. */
    View operands[CALL_MAX_OPERANDS];
    Access access[CALL_MAX_OPERANDS];
    bool aside; /* these two as in Job. Between joins, at most one instruction is aside. */
    bool joins;
    ProgramPart part;
    size_t layer;
    size_t time; /* rises along the list from 1, as of the latest program_count_uses */
    Instruction *previous;
    Instruction *next;
};

typedef struct {
    const Variables *variables;
    bool trains;
    Instruction *first;
    Instruction *last;
    Buffer *buffers;
    size_t buffer_count;
    Layers layers;
    /* What new instructions belong to. */
    ProgramPart part;
    size_t layer;

    Buffer *inputs;  /* the batch's device tensors */
    Buffer *rounded; /* all parameters in the run's precision, if any call wants them so */
    int output_count;
    struct {
        const char *name;
        View view; /* dense, in fp32 */
    } outputs[TASK_MAX_OUTPUTS];

    size_t arena_bytes; /* once memory is planned */
} Program;

Program *program_create(const Variables *variables);
void program_destroy(Program *program);

/* Checks that operands lie within their buffers, suit their calls, and are written before they are read. */
Status program_verify(const Program *program);

/* A line for each instruction. */
void program_print(const Program *program, Text *text);

typedef struct {
    int64_t launches;
    int64_t bytes; /* of the calls' operands, whether a cache holds them or not */
} Cost;

void program_add_cost(const Program *program, Cost *cost);

/* Appends each part to its executable, a job for each instruction. */
Status program_prepare(const Program *program, Executable executables[PROGRAM_PARTS]);

/* Points those jobs' operands into the regions. It may be done again when a region has moved. */
void program_bind(const Program *program, Executable executables[PROGRAM_PARTS],
                  void *const bases[REGION_COUNT]);

/* ---- Buffers ---- */

Buffer *buffer_new(Program *program, Region region, size_t offset, size_t bytes);

/* A new buffer in the arena, with the axes in that order. */
View program_temporary(Program *program, DType type, Shape shape, Axes order);

/* A dense stretch of a region. */
View program_place(Program *program, Region region, size_t offset, DType type, Shape shape);
View program_floats(Program *program, Region region, size_t offset, size_t bytes);

/* With PyTorch's axes: a variable, and what the step's region holds for it. */
View program_variable(Program *program, const Variable *variable);
View program_deposit(Program *program, const Variable *variable);

/* Of a dense view. Without memory if `bases` is NULL. */
Tensor view_tensor(View view, void *const bases[REGION_COUNT]);

/* ---- Instructions ---- */

/* Appends one, as in EMIT(program, CALL_COPY, .operands = {[COPY_X] = x, [COPY_Y] = y}). */
#define EMIT(program, what, ...) program_append(program, &(Instruction){.kind = (what), __VA_ARGS__})
Instruction *program_append(Program *program, const Instruction *instruction);

/* Puts the instruction after `place`, or first if that is NULL. */
void program_move(Program *program, Instruction *instruction, Instruction *place);

/* Sets `access` from the rest. An expression that writes part of a buffer does not read the other parts. */
void instruction_note_access(Instruction *instruction);

void program_count_uses(Program *program);

/* These two keep the counts of uses true. The first gives an instruction the work of `model`. */
void instruction_rewrite(Instruction *instruction, const Instruction *model);
void program_remove(Program *program, Instruction *instruction);

Call instruction_call(const Instruction *instruction, void *const bases[REGION_COUNT]);

static inline bool instruction_reads(const Instruction *instruction, int operand)
{
    return instruction->access[operand] == ACCESS_READ || instruction->access[operand] == ACCESS_UPDATE;
}

static inline bool instruction_writes(const Instruction *instruction, int operand)
{
    return instruction->access[operand] == ACCESS_WRITE || instruction->access[operand] == ACCESS_UPDATE;
}

bool instruction_reads_from(const Instruction *instruction, const Buffer *buffer);
bool instruction_writes_to(const Instruction *instruction, const Buffer *buffer);

/* Whether the view, which repeats no element, has all of its buffer. */
static inline bool view_is_whole(View view)
{
    return (size_t)shape_count(view_distinct(view)) * dtype_bytes(view.type) == view.buffer->bytes;
}

#endif
