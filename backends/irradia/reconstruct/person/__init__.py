"""A moving person, from fixed cameras around them to splats for every frame."""
