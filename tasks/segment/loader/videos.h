/* Videos as folders of frames, with their masks in a tree beside them: the DAVIS and YouTube-VOS layouts.
 *
 * A video is one sample with no annotation, and VIDEO_TRACKS files for each frame. An image that lies in no
 * video's folder is a video of one frame. */
#ifndef TASKS_SEGMENT_LOADER_VIDEOS_H
#define TASKS_SEGMENT_LOADER_VIDEOS_H

#include "loader/datasets/catalog.h"

/* A mask that a frame lacks has an empty name. */
typedef enum { TRACK_IMAGE, TRACK_TRUTH, TRACK_GUIDANCE, VIDEO_TRACKS } Track;

/* The videos that have a mask, of those in a folder that holds JPEGImages or those that a list names. */
Status videos_list(Catalog *catalog, const char *path);

/* For `launch predict`: an image, or every folder of images under a folder, without their truth. */
Status videos_list_input(Catalog *catalog, const char *path);

static inline int video_frames(const IndexSample *video)
{
    return (int)(video->file_count / VIDEO_TRACKS);
}

/* -1 if the frame has none. */
static inline int64_t video_file(const Index *index, const IndexSample *video, int frame, Track track)
{
    int64_t file = video->first_file + (int64_t)frame * VIDEO_TRACKS + track;
    return index_name(index, file)[0] ? file : -1;
}

#endif
