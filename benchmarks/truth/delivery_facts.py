"""What both Blender and meshreel know of the shot that passes and the lens are measured on."""

FIRST, DELIVERY_FRAME, LAST = 1001, 1003, 1005
DELIVERY_SIZE = (384, 216)
HERO = "Héro"
