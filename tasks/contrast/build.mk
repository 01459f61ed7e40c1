# The decoders of point clouds, which the loader and `launch init` share, and the loops over points.

base_FOLDERS += tasks/contrast/cloud

# These are left to the compiler to vectorise.
$(call objects,$(addprefix tasks/contrast/loader/,farthest.c groups.c view.c voxels.c)): FOLDER_FLAGS = -O3
