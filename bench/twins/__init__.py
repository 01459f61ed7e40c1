"""A PyTorch twin of each task that torchvision has no model for. The parity tests use them too.

A module is named after its task and has, for a recipe (the settings in force, as nested dictionaries):

    Twin(recipe, classes)                  a module whose forward takes a batch and returns the loss
    random_batch(recipe, classes, samples) a dictionary of tensors, as a tuned loader would hand them over
"""
