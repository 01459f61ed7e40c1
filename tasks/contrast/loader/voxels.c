/* Voxelises through one hash table for each level, so the cost follows the points and not the grid. */
#include "tasks/contrast/loader/voxels.h"

#include <sys/param.h>

#include "tasks/contrast/batch.h"

/* A cell is three coordinates in one word. They keep clear of the edges, so a neighbour is one sum away. */
typedef uint64_t Cell;
enum { CELL_BITS = 21, CELL_ORIGIN = 1 << (CELL_BITS - 1), CELL_REACH = CELL_ORIGIN - 1024, NONE = -1 };

typedef struct {
    Cell *cells;    /* by site */
    int32_t *slots; /* sites, by the hash of their cells */
    int slot_bits;
    int count;
    int room;
} Level;

/* At most a quarter full, since most searches are for neighbours that are not there. */
static int slot_bits_for(int64_t sites)
{
    int bits = 2;
    while (INT64_C(1) << bits < 4 * sites)
        bits++;
    return bits;
}

static size_t level_bytes(int64_t sites)
{
    return (size_t)sites * sizeof(Cell) + (sizeof(int32_t) << slot_bits_for(sites));
}

size_t voxels_room_bytes(const Settings *settings)
{
    size_t bytes = 0;
    for (int level = 0; level < settings->tasks.contrast.voxels.widths.count; level++)
        bytes += level_bytes(clouds_voxel_room(settings, level));
    return bytes;
}

/* The slot that holds the cell's site, or the empty one where it would go. */
static int32_t *slot_of(const Level *level, Cell cell)
{
    size_t mask = ((size_t)1 << level->slot_bits) - 1;
    size_t at = cell * 0x9e3779b97f4a7c15U >> (64 - level->slot_bits);
    while (level->slots[at] != NONE && level->cells[level->slots[at]] != cell)
        at = (at + 1) & mask;
    return &level->slots[at];
}

static Cell cell_of(const CloudView *view, const Point *point, float size)
{
    Cell cell = 0;
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        float place = MAX(-CELL_REACH, MIN(CELL_REACH, floorf(point->at[axis] / size)));
        cell = cell << CELL_BITS | (Cell)((int)place + view->shift[axis] + CELL_ORIGIN);
    }
    return cell;
}

/* The lowest bit of each coordinate. */
static const Cell CELL_PARITY = (Cell)1 << 2 * CELL_BITS | (Cell)1 << CELL_BITS | 1;

static Cell parent_of(Cell cell)
{
    return (cell & ~CELL_PARITY) >> 1;
}

static int child_number(Cell cell)
{
    return (int)((cell >> 2 * CELL_BITS & 1) << 2 | (cell >> CELL_BITS & 1) << 1 | (cell & 1));
}

/* Gives the cell and its ancestors their sites. False if it had one, or if there is no room. */
static bool occupy(Level *levels, int count, Cell cell)
{
    int32_t *slots[VOXEL_MAX_LEVELS];
    int missing = 0;
    for (Cell own = cell; missing < count; missing++, own = parent_of(own)) {
        slots[missing] = slot_of(&levels[missing], own);
        if (*slots[missing] != NONE)
            break;
        if (levels[missing].count == levels[missing].room)
            return false;
    }
    for (int i = 0; i < missing; i++, cell = parent_of(cell)) {
        *slots[i] = levels[i].count;
        levels[i].cells[levels[i].count++] = cell;
    }
    return missing > 0;
}

static void clear(int32_t *entries, size_t count)
{
    memset(entries, NONE, count * sizeof *entries);
}

/* Each pair is found once, from the site that comes later in the grid. */
static void link_neighbours(const Level *level, int32_t *neighbours)
{
    const int middle = VOXEL_NEIGHBOURS / 2;
    clear(neighbours, (size_t)level->count * VOXEL_NEIGHBOURS);
    for (int site = 0; site < level->count; site++) {
        neighbours[site * VOXEL_NEIGHBOURS + middle] = site;
        for (int tap = 0; tap < middle; tap++) {
            Cell step = (Cell)(tap / 9) << 2 * CELL_BITS | (Cell)(tap / 3 % 3) << CELL_BITS | (Cell)(tap % 3);
            int32_t other = *slot_of(level, level->cells[site] - CELL_PARITY + step);
            neighbours[site * VOXEL_NEIGHBOURS + tap] = other;
            if (other != NONE)
                neighbours[other * VOXEL_NEIGHBOURS + VOXEL_NEIGHBOURS - 1 - tap] = site;
        }
    }
}

static void link_parents(const Level *fine, const Level *coarse, int32_t *parents, int32_t *children)
{
    clear(parents, (size_t)fine->count * VOXEL_CHILDREN);
    clear(children, (size_t)coarse->count * VOXEL_CHILDREN);
    for (int site = 0; site < fine->count; site++) {
        int32_t parent = *slot_of(coarse, parent_of(fine->cells[site]));
        parents[site * VOXEL_CHILDREN + child_number(fine->cells[site])] = parent;
        children[parent * VOXEL_CHILDREN + child_number(fine->cells[site])] = site;
    }
}

void voxels_build(const Settings *settings, const CloudView *view, void *room, const VoxelTables *levels)
{
    int count = settings->tasks.contrast.voxels.widths.count;
    Level grids[VOXEL_MAX_LEVELS] = {0};
    for (int i = 0; i < count; i++) {
        int64_t sites = clouds_voxel_room(settings, i);
        grids[i] = (Level){room, (int32_t *)((Cell *)room + sites), slot_bits_for(sites), 0, (int)sites};
        clear(grids[i].slots, (size_t)1 << grids[i].slot_bits);
        room = (char *)room + level_bytes(sites);
    }
    float *colour = levels[0].colours;
    for (const Point *point = view->points; point < view->points + view->count; point++)
        if (occupy(grids, count, cell_of(view, point, (float)settings->tasks.contrast.voxels.size)))
            for (int channel = 0; channel < CLOUD_AXES; channel++)
                *colour++ = view->coloured ? point->colour[channel] - 0.5F : 1;
    for (int i = 0; i < count; i++) {
        *levels[i].ends = grids[i].count;
        link_neighbours(&grids[i], levels[i].neighbours);
        if (i > 0)
            link_parents(&grids[i - 1], &grids[i], levels[i - 1].parents, levels[i].children);
    }
}

/* ---- Joining views ---- */

/* Rows of a table, and where they are to go. */
typedef struct {
    int64_t from;
    int64_t to;
    int64_t count;
} Move;

static void move_entries(int32_t *table, int width, Move move, int32_t first_site)
{
    int32_t *entries = memmove(table + move.to * width, table + move.from * width,
                               (size_t)(move.count * width) * sizeof *table);
    for (int64_t i = 0; i < move.count * width; i++)
        entries[i] += entries[i] == NONE ? 0 : first_site;
}

void voxels_join(const Settings *settings, int64_t views, const VoxelTables *levels)
{
    for (int64_t view = 1; view < views; view++) {
        for (int i = 0; i < settings->tasks.contrast.voxels.widths.count; i++) {
            const VoxelTables *level = &levels[i];
            Move move = {view * clouds_voxel_room(settings, i), level->ends[view - 1], level->ends[view]};
            level->ends[view] += level->ends[view - 1];
            move_entries(level->neighbours, VOXEL_NEIGHBOURS, move, level->ends[view - 1]);
            if (level->children)
                move_entries(level->children, VOXEL_CHILDREN, move, levels[i - 1].ends[view - 1]);
            if (level->parents)
                move_entries(level->parents, VOXEL_CHILDREN, move, levels[i + 1].ends[view - 1]);
            if (level->colours)
                memmove(level->colours + move.to * CLOUD_AXES, level->colours + move.from * CLOUD_AXES,
                        (size_t)move.count * CLOUD_AXES * sizeof(float));
        }
    }
}
