# The loops over points are left to the compiler to vectorise.

$(call objects,$(addprefix tasks/contrast/loader/,farthest.c groups.c view.c voxels.c)): FOLDER_FLAGS = -O3
